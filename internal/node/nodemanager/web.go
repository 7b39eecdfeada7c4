package nodemanager

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/netutil"

	"github.com/clew-project/clew/internal/auth/acl"
	"github.com/clew-project/clew/internal/auth/security"
	"github.com/clew-project/clew/internal/base/memo"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/node/health"
)

const (
	maxWebConnections = 4096
	webTimeout        = time.Minute
	maxUploadersKept  = 50_000
)

// webServer serves the node's pages, its REST API and logs. It changes nothing of the other parts.
type webServer struct {
	*common
	apps       *applications
	containers *containers
	health     *health.Checker
	monitor    *monitor
	lender     *lender
	registered <-chan struct{}
	uploaders  *memo.Cache[string] // which node uploaded a container's logs
}

// handler returns an error only before it has written anything.
type handler func(w http.ResponseWriter, r *http.Request) error

func (s *webServer) routes() map[string]handler {
	return map[string]handler{
		"/ws/v1/node":                                       s.getInfo,
		"/ws/v1/node/{$}":                                   s.getInfo,
		"/ws/v1/node/info":                                  s.getInfo,
		"/ws/v1/node/apps":                                  s.getApps,
		"/ws/v1/node/apps/{app}":                            s.getApp,
		"/ws/v1/node/containers":                            s.getContainers,
		"/ws/v1/node/containers/{container}":                s.getContainer,
		"/ws/v1/node/containers/{container}/logs":           s.getLogsInfo,
		"/ws/v1/node/containers/{container}/logs/{file}":    s.getFramedLog,
		"/ws/v1/node/containerlogs/{container}/{file}":      s.getFramedLog,
		"/clew/v1/apps/{app}/logs":                          s.getAppLogs,
		"/clew/v1/containers/{container}/logs/{file}":       s.getRawLog,
		"/node/containerlogs/{container}":                   s.showLogs,
		"/node/containerlogs/{container}/{owner}":           s.showLogs,
		"/node/containerlogs/{container}/{owner}/{file...}": s.showLogs,
		"/node":     s.showNode,
		"/node/{$}": s.showNode,
		"/{$}":      s.showNode,
		"/healthz":  func(http.ResponseWriter, *http.Request) error { return nil },
		"/jmx":      s.getBeans,
		"/metrics":  s.getMetrics,
		"/readyz":   s.getReady,
	}
}

func (s *webServer) serve(listener net.Listener) io.Closer {
	mux := http.NewServeMux()
	for pattern, handle := range s.routes() {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Server", "clew") // so that a client need not try Hadoop's paths after a 404
			w.Header().Set("Cache-Control", "no-store")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Content-Security-Policy",
				"default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
			if err := handle(w, r); err != nil {
				writeError(w, r, err)
			}
		})
	}
	server := &http.Server{
		Handler:           s.security.Authenticate(mux),
		ReadHeaderTimeout: webTimeout, IdleTimeout: webTimeout, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	go func() { _ = server.Serve(netutil.LimitListener(listener, maxWebConnections)) }()
	return server
}

// statusError is an error with its HTTP status.
type statusError struct {
	status int
	error
}

func httpErrorf(status int, format string, args ...any) error {
	return statusError{status, fmt.Errorf(format, args...)}
}

// refuse audits that a named visitor lacks a right, and returns the reply.
func refuse(visitor security.Visitor, right acl.Right, app ids.App) error {
	err := httpErrorf(http.StatusForbidden, "%s may not %s %s", visitor.User, right, app)
	visitor.Audit(map[acl.Right]string{acl.View: "view", acl.ReadLogs: "read logs"}[right], app.String(), err)
	return err
}

var javaExceptions = map[int]string{
	http.StatusBadRequest:   "org.apache.hadoop.yarn.webapp.BadRequestException",
	http.StatusUnauthorized: "org.apache.hadoop.security.authorize.AuthorizationException",
	http.StatusForbidden:    "org.apache.hadoop.yarn.webapp.ForbiddenException",
	http.StatusNotFound:     "org.apache.hadoop.yarn.webapp.NotFoundException",
}

// writeError answers in the form of the part of the server that was asked.
func writeError(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusInternalServerError
	if known, ok := errors.AsType[statusError](err); ok {
		status = known.status
	} else if errors.Is(err, fs.ErrNotExist) {
		status = http.StatusNotFound
	}
	class, ok := javaExceptions[status]
	switch {
	case strings.HasPrefix(r.URL.Path, "/node/"):
		askName := w.Header().Get("WWW-Authenticate") == "PseudoAuth"
		showPage(w, status, page{Title: http.StatusText(status), Message: err.Error(), AskName: askName})
	case strings.HasPrefix(r.URL.Path, "/ws/"):
		if !ok {
			class = "javax.ws.rs.WebApplicationException"
		}
		name := conf.SimpleName(class)
		exception := object{"exception": name, "message": err.Error(), "javaClassName": class}
		writeJSON(w, status, object{"RemoteException": exception})
	default:
		http.Error(w, err.Error(), status)
	}
}

type object = map[string]any

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// writeList writes Hadoop's form of a list, in which an empty one is null.
func writeList(w http.ResponseWriter, plural, singular string, items []object) error {
	body := object{plural: nil}
	if len(items) > 0 {
		body[plural] = object{singular: items}
	}
	writeJSON(w, http.StatusOK, body)
	return nil
}

// pathID parses the id in a segment of the path.
func pathID[ID any](r *http.Request, segment string, parse func(string) (ID, error)) (ID, error) {
	id, err := parse(r.PathValue(segment))
	if err != nil {
		err = statusError{http.StatusBadRequest, err}
	}
	return id, err
}
