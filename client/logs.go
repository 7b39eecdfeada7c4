package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew-project/clew/internal/ids"
)

// Log is one log file of a container.
type Log struct {
	Container ContainerID `json:"container"`
	NodeWeb   string      `json:"nodeWeb"` // the host:port that serves it
	Name      string      `json:"name"`    // such as stdout
}

const logPagePrefix = "/node/containerlogs/"

// MasterLog returns a log of the application's master, if that registered with the default tracking URL.
func (a App) MasterLog(name string) (Log, bool) {
	page, err := url.Parse(a.MasterURL)
	if err != nil {
		return Log{}, false
	}
	text, _, _ := strings.Cut(strings.TrimPrefix(page.Path, logPagePrefix), "/")
	id, err := ids.ParseContainer(text)
	return Log{id, page.Host, name}, err == nil
}

// get returns the body of a node's reply. Status 404 is fs.ErrNotExist, and 401 and 403 are ErrAccessDenied.
func (c *Client) get(ctx context.Context, address, path string, query url.Values) (io.ReadCloser, error) {
	request, err := c.identity.NewRequest(ctx, http.MethodGet, address, path, query, nil)
	if err != nil {
		return nil, err
	}
	response, err := c.identity.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from %s: %w", address, errors.Unwrap(err))
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 500))
	return nil, &statusError{response.StatusCode, fmt.Sprintf("%s answered %s: %s", address, response.Status, strings.TrimSpace(string(text)))}
}

type statusError struct {
	status int
	text   string
}

func (e *statusError) Error() string { return e.text }

func (e *statusError) Is(target error) bool {
	return target == fs.ErrNotExist && e.status == http.StatusNotFound ||
		target == ErrAccessDenied && (e.status == http.StatusUnauthorized || e.status == http.StatusForbidden)
}

// listTimeout bounds the wait for a node's short answers.
const listTimeout = 20 * time.Second

func (c *Client) getJSON(ctx context.Context, address, path string, query url.Values, into any) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	body, err := c.get(ctx, address, path, query)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(io.LimitReader(body, 256<<20)).Decode(into)
}

// Logs lists the log files of an application's containers, in order. It asks the nodes at the given web addresses,
// or every node if there are none. With an error it still returns what the other nodes listed.
//
// Hadoop's NodeManagers list only the containers that they are running.
func (c *Client) Logs(ctx context.Context, app App, nodeWebs ...string) ([]Log, error) {
	if len(nodeWebs) == 0 {
		nodes, err := c.Nodes(ctx)
		if err != nil {
			return nil, err
		}
		for _, node := range nodes {
			if slices.Contains([]string{"RUNNING", "UNHEALTHY", "DECOMMISSIONING"}, node.State) {
				nodeWebs = append(nodeWebs, node.Web)
			}
		}
	}
	var (
		group    errgroup.Group
		mu       sync.Mutex
		found    = map[Log]Log{} // keyed without the node, as any can serve what was uploaded
		problems []error
	)
	group.SetLimit(64)
	for i, address := range nodeWebs {
		group.Go(func() error {
			// Two nodes are asked for the uploaded logs, in case one is down.
			logs, err := c.logsOn(ctx, address, app, i < 2)
			mu.Lock()
			defer mu.Unlock()
			for _, log := range logs {
				if key := (Log{Container: log.Container, Name: log.Name}); found[key].NodeWeb == "" || !log.uploaded {
					found[key] = log.Log
				}
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) && len(problems) < 5 {
				problems = append(problems, err)
			}
			return nil
		})
	}
	_ = group.Wait()
	return slices.SortedFunc(maps.Values(found), func(a, b Log) int {
		return cmp.Or(a.Container.Compare(b.Container), strings.Compare(a.Name, b.Name))
	}), errors.Join(problems...)
}

type listedLog struct {
	Log
	uploaded bool
}

func (c *Client) logsOn(ctx context.Context, address string, app App, withUploaded bool) (logs []listedLog, err error) {
	var containers []struct {
		Container  ContainerID
		Aggregated bool
		Files      []struct{ Name string }
	}
	query := url.Values{"aggregated": {strconv.FormatBool(withUploaded)}, "owner": {app.User}}
	if err = c.getJSON(ctx, address, "/clew/v1/apps/"+app.ID.String()+"/logs", query, &containers); errors.Is(err, fs.ErrNotExist) {
		return c.logsOnHadoop(ctx, address, app.ID)
	}
	for _, container := range containers {
		for _, file := range container.Files {
			logs = append(logs, listedLog{Log{container.Container, address, file.Name}, container.Aggregated})
		}
	}
	return logs, err
}

// CopyLog writes a log to w. With follow it goes on until the container has ended.
// If the container wrote no such file, the error is fs.ErrNotExist.
func (c *Client) CopyLog(ctx context.Context, log Log, follow bool, w io.Writer) error {
	counted := &countingWriter{w: w}
	var brokenSince time.Time
	for {
		before := counted.bytes
		err := c.copyFrom(ctx, log, follow, counted)
		if _, refused := errors.AsType[*statusError](err); err == nil || refused || counted.err != nil || !follow {
			return err
		}
		// The node may be restarting, which its containers outlive.
		if brokenSince.IsZero() || counted.bytes > before || errors.Is(err, io.ErrUnexpectedEOF) {
			brokenSince = time.Now()
		}
		if time.Since(brokenSince) > nodePatience || (&pacer{since: brokenSince.Add(-time.Second)}).wait(ctx) != nil {
			return err
		}
	}
}

type countingWriter struct {
	w     io.Writer
	bytes int64
	err   error
}

func (c *countingWriter) Write(b []byte) (n int, _ error) {
	n, c.err = c.w.Write(b)
	c.bytes += int64(n)
	return n, c.err
}

// copyFrom copies what w does not have yet.
func (c *Client) copyFrom(ctx context.Context, log Log, follow bool, w *countingWriter) error {
	query := url.Values{"offset": {strconv.FormatInt(w.bytes, 10)}, "follow": {strconv.FormatBool(follow)}}
	body, err := c.get(ctx, log.NodeWeb, "/clew/v1/containers/"+log.Container.String()+"/logs/"+log.Name, query)
	if errors.Is(err, fs.ErrNotExist) {
		return c.copyFromHadoop(ctx, log, follow, w)
	}
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(w, body)
	return err
}
