package status

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/clew-project/clew/client"
	"github.com/clew-project/clew/internal/cluster"
	"github.com/clew-project/clew/internal/ids"
	"github.com/clew-project/clew/internal/resourcemanager"
	"github.com/clew-project/clew/internal/web/route"
)

// Logs lists an application's log files. The ResourceManager fetches them, since a browser often cannot reach the nodes.
type Logs struct {
	Logs []client.Log `json:"logs"`
	// Partial is set if nodes were left unasked. clew logs asks them all.
	Partial bool `json:"partial"`
	// Problem says which nodes did not answer.
	Problem string `json:"problem,omitempty"`
}

const (
	maxNodesAsked = 256
	listTimeout   = 10 * time.Second
)

// nodeClient calls as the application's owner: the visitor's rights have been checked here, where queues' ACLs are known.
func nodeClient(r *route.Request) (*client.Client, error) {
	site, settings := r.RM.Conf(), map[string]string{}
	for _, key := range []string{"yarn.http.policy", "clew.security.tls.ca-file"} {
		if value, set := site.Lookup(key); set {
			settings[key] = value
		}
	}
	return client.New(client.Config{Dir: site.Dir(), Settings: settings, User: r.App.Submission.User})
}

// nodeWebs returns the web address of every active node, first those known to have run the application.
func nodeWebs(r *route.Request) ([]string, error) {
	var likely, others []string
	for _, t := range slices.Backward(r.App.Attempts) {
		if _, placed := t.MasterID(); placed {
			likely = append(likely, webOf(t.Node, t.NodeHTTPPort))
		}
	}
	var containers []cluster.Container
	nodes, err := route.Read(r, func(v *resourcemanager.View) ([]*cluster.NodeReport, error) {
		containers = v.Containers(r.App.Submission.ID)
		return v.Nodes(), nil
	})
	if err != nil {
		return nil, err
	}
	for _, k := range containers {
		likely = append(likely, webOf(k.Node.ID, k.Node.HTTPPort))
	}
	slices.Sort(likely)
	for _, n := range nodes {
		web := webOf(n.ID, n.HTTPPort)
		if _, known := slices.BinarySearch(likely, web); n.State.Active() && !known {
			others = append(others, web)
		}
	}
	return append(slices.Compact(likely), others...), nil
}

func listLogs(r *route.Request) (*Logs, error) {
	webs, err := nodeWebs(r)
	reply := &Logs{Logs: []client.Log{}, Partial: len(webs) > maxNodesAsked}
	if len(webs) == 0 {
		return reply, err
	}
	nodes, err := nodeClient(r)
	if err != nil {
		return nil, err
	}
	defer nodes.Close()
	ctx, cancel := context.WithTimeout(r.Context(), listTimeout)
	defer cancel()
	logs, err := nodes.Logs(ctx, client.App{ID: r.App.Submission.ID, User: r.App.Submission.User}, webs[:min(len(webs), maxNodesAsked)]...)
	if reply.Logs = append(reply.Logs, logs...); err != nil {
		reply.Problem = err.Error()
	}
	return reply, nil
}

// copyLog takes the node's web address, and with tail the number of bytes to send from the end.
func copyLog(r *route.Request) error {
	id, _ := ids.ParseContainer(r.PathValue("container")) // The table has parsed it.
	log := client.Log{Container: id, NodeWeb: r.Query.Get("node"), Name: r.PathValue("file")}
	tail, errTail := r.Int("tail", 0, 1)
	webs, err := nodeWebs(r)
	switch {
	case err != nil || errTail != nil:
		return errors.Join(err, errTail)
	case !slices.Contains(webs, log.NodeWeb):
		return route.NotFound("no node of the cluster serves at %.100q", log.NodeWeb)
	case strings.Contains(log.Name, "/") || strings.Trim(log.Name, ".") == "":
		return route.BadRequest("%.100q is not the name of a log", log.Name)
	}
	nodes, err := nodeClient(r)
	if err != nil {
		return err
	}
	defer nodes.Close()
	out := &logStream{request: r}
	if tail > 0 {
		return out.end(nodes.CopyLogTail(r.Context(), log, tail, out))
	}
	return out.end(nodes.CopyLog(r.Context(), log, false, out))
}

// logStream holds the headers back until there is text, so that a node's refusal can still be the reply's status.
type logStream struct {
	request *route.Request
	begun   bool
}

func (s *logStream) Write(text []byte) (int, error) {
	if s.request.AllowTime(); !s.begun {
		s.begun = true
		s.request.Begin(http.StatusOK, "text/plain; charset=utf-8")
	}
	return s.request.Writer.Write(text)
}

func (s *logStream) end(err error) error {
	switch {
	case err == nil:
		_, _ = s.Write(nil)
		return nil
	case s.begun:
		panic(http.ErrAbortHandler) // so that a part cannot pass for the whole
	case errors.Is(err, fs.ErrNotExist):
		return route.NotFound("%v", err)
	}
	return route.Errorf(http.StatusBadGateway, "%v", err)
}
