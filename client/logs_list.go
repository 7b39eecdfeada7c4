package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// LogSource is a node to ask for an application's logs. One that is not Active is not asked, but may be missed.
type LogSource struct {
	Node Node
	// Ran says that the application had containers there, and MayHaveRun that this is not known. With neither,
	// nothing is taken to be missing if the node has no answer.
	Ran, MayHaveRun bool
}

// Uploads is the Node of a MissingLog that is about the aggregated logs.
const Uploads = "the uploads"

// MissingLog is something that a listing of logs lacks: one log, all of a container's, or all that a node had.
type MissingLog struct {
	Node      string      // host:port
	Container ContainerID // zero for all
	Name      string      // empty for all
	Why       error
	// Partial, where a node's logs are missing, names those of its containers that have some in an earlier upload.
	Partial []ContainerID
}

func (m MissingLog) Error() string {
	switch {
	case m.Name != "":
		return fmt.Sprintf("%v/%s is missing: %v", m.Container, m.Name, m.Why)
	case m.Container.Seq != 0:
		return fmt.Sprintf("the logs of %v are missing: %v", m.Container, m.Why)
	}
	return fmt.Sprintf("logs are missing from %s: %v", m.Node, m.Why)
}

func (m MissingLog) Unwrap() error { return m.Why }

// MissingLogs is the error of a listing that is incomplete.
type MissingLogs []MissingLog

func (m MissingLogs) Error() string {
	const most = 5
	text := errors.Join(m[:min(len(m), most)].Unwrap()...).Error()
	if len(m) > most {
		text += fmt.Sprintf("\nand %d more", len(m)-most)
	}
	return text
}

func (m MissingLogs) Unwrap() []error { return mapSlice(m, func(one MissingLog) error { return one }) }

// Logs lists the log files of an application's containers, in order. It asks the nodes at the given web addresses,
// or every node if there are none. If some logs are missing it returns the others, and the error is a [MissingLogs].
//
// Hadoop's NodeManagers list only the containers that they are running.
func (c *Client) Logs(ctx context.Context, app App, nodeWebs ...string) ([]Log, error) {
	if len(nodeWebs) > 0 {
		return c.LogsFrom(ctx, app, mapSlice(nodeWebs, func(web string) LogSource {
			return LogSource{Node: Node{State: "RUNNING", Web: web}, MayHaveRun: true}
		}))
	}
	sources, err := c.logSources(ctx, app)
	if err != nil {
		return nil, err
	}
	return c.LogsFrom(ctx, app, sources)
}

// healthReportGap is more than the time between a node's checks of its health.
const healthReportGap = 15 * time.Minute

// logSources has from clew's ResourceManager the nodes that an application ran on. Where that list is absent or cut
// short, any node may have logs, unless it was last heard of before the application began.
func (c *Client) logSources(ctx context.Context, app App) (sources []LogSource, err error) {
	request := &yarnpb.GetApplicationReportRequest{ApplicationId: yarnpb.NewApplicationID(app.ID), WithNodes: new(true)}
	report, err := call(ctx, c, yarnpb.GetApplicationReport, request)
	if err != nil && !errors.Is(err, ErrAppNotFound) { // uploads outlast the ResourceManager's memory
		return nil, err
	}
	nodes, err := call(ctx, c, yarnpb.GetClusterNodes, &yarnpb.GetClusterNodesRequest{})
	if err != nil {
		return nil, err
	}
	ran := map[NodeID]bool{}
	for _, id := range report.GetRanOn() {
		ran[id.ID()] = true
	}
	for _, x := range nodes.NodeReports {
		node, checked := nodeOf(x), timeOf(x.GetLastHealthReportTime())
		leftBefore := !node.Active() && !checked.IsZero() && checked.Add(healthReportGap).Before(app.Started)
		sources = append(sources, LogSource{node, ran[node.ID], !report.GetRanOnIsWhole() && !leftBefore})
		delete(ran, node.ID)
	}
	for id := range ran {
		sources = append(sources, LogSource{Node: Node{ID: id}, Ran: true})
	}
	slices.SortFunc(sources, func(a, b LogSource) int { return a.Node.ID.Compare(b.Node.ID) })
	return sources, nil
}

// listedContainer is what a node says of one container.
type listedContainer struct {
	Container  ContainerID
	Node       string
	UploadedMs int64
	Files      []listedFile
	// Wrote names the logs that it had when it ended. IfGone says what has become of those that are nowhere.
	Wrote  *[]string
	IfGone string
}

type listedFile struct{ Name string }

// nodeListing is a node's answer.
type nodeListing struct {
	LogSource
	containers []listedContainer
	hadoop     bool
	err        error // with containers, why they are not all
}

func (l *nodeListing) name() string {
	if l.Node.ID == (NodeID{}) {
		return l.Node.Web
	}
	return l.Node.ID.String()
}

// LogsFrom is Logs for a caller who knows where the application ran.
func (c *Client) LogsFrom(ctx context.Context, app App, sources []LogSource) ([]Log, error) {
	listings := make([]nodeListing, len(sources))
	var group errgroup.Group
	group.SetLimit(64)
	for i, source := range sources {
		group.Go(func() error {
			listings[i] = c.logsOn(ctx, source, app, false)
			return nil
		})
	}
	_ = group.Wait()
	// Logs move from the nodes to the uploads, so asking in this order misses none that is on its way.
	uploads := c.uploadedLogs(ctx, app, listings)
	found := map[Log]Log{} // keyed without the node
	for _, listing := range append([]nodeListing{uploads}, listings...) {
		for _, container := range listing.containers {
			for _, file := range container.Files {
				found[Log{Container: container.Container, Name: file.Name}] = Log{container.Container, listing.Node.Web, file.Name}
			}
		}
	}
	logs := slices.SortedFunc(maps.Values(found), func(a, b Log) int {
		return cmp.Or(a.Container.Compare(b.Container), strings.Compare(a.Name, b.Name))
	})
	missing := slices.Concat(missingNodes(app, listings, uploads), missingFiles(listings, found, uploads.err))
	if len(missing) == 0 {
		return logs, nil
	}
	return logs, missing
}

// uploadedLogs asks one of the nodes that have just answered, since any serves what all have uploaded.
func (c *Client) uploadedLogs(ctx context.Context, app App, listings []nodeListing) (best nodeListing) {
	const maxAsked = 3
	asked := 0
	for _, listing := range listings {
		if listing.hadoop || listing.err != nil && !errors.Is(listing.err, fs.ErrNotExist) {
			continue
		}
		answer := c.logsOn(ctx, listing.LogSource, app, true)
		if answer.err == nil || errors.Is(answer.err, fs.ErrNotExist) {
			answer.err = nil
			return answer
		}
		if asked == 0 || len(answer.containers) > len(best.containers) {
			best = answer
		}
		asked++
		if asked == maxAsked {
			break
		}
	}
	return best
}

func (c *Client) logsOn(ctx context.Context, source LogSource, app App, withUploads bool) nodeListing {
	l := nodeListing{LogSource: source}
	if !source.Node.Active() {
		l.err = fmt.Errorf("the node is %s", cmp.Or(source.Node.State, "no longer in the cluster"))
		return l
	}
	query := url.Values{"aggregated": {strconv.FormatBool(withUploads)}, "owner": {app.User}}
	l.err = c.getJSON(ctx, source.Node.Web, "/clew/v1/apps/"+app.ID.String()+"/logs", query, &l.containers)
	if mayBeHadoop(l.err) {
		l.hadoop = true
		l.containers, l.err = c.logsOnHadoop(ctx, source.Node.Web, app.ID)
	}
	return l
}

// clockSkew is allowed between the ResourceManager and the file system of the uploads.
const clockSkew = 5 * time.Second

var errNoRecord = errors.New("it ran containers of the application, and has neither their logs nor a record of them")

var errHadoopNode = errors.New("it runs Hadoop's NodeManager, which lists only running containers: use `yarn logs`")

// missingNodes returns the nodes that gave no account of the application, and whose last upload cannot stand in
// for one.
func missingNodes(app App, listings []nodeListing, uploads nodeListing) (missing MissingLogs) {
	uploadedMs, uploaded := map[string]int64{}, map[string][]ContainerID{}
	for _, container := range uploads.containers {
		if container.UploadedMs > 0 {
			uploadedMs[container.Node] = max(uploadedMs[container.Node], container.UploadedMs)
			uploaded[container.Node] = append(uploaded[container.Node], container.Container)
		}
	}
	for _, l := range listings {
		why, lastMs := l.err, uploadedMs[l.name()]
		hasNone := errors.Is(why, fs.ErrNotExist)
		leftInOrder := l.Node.State == "SHUTDOWN" || l.Node.State == "DECOMMISSIONED"
		uploadedAtEnd := app.State.Over() && lastMs >= app.Finished.Add(-clockSkew).UnixMilli()
		switch {
		case errors.Is(why, ErrAccessDenied):
		case !l.Ran && !l.MayHaveRun, lastMs > 0 && (hasNone || leftInOrder || uploadedAtEnd):
			continue
		case l.hadoop && app.State.Over() && (why == nil || hasNone) && (l.Ran || len(uploadedMs) == 0):
			why = errHadoopNode
		case why == nil && l.Ran && app.State.Over() && len(l.containers) == 0:
			if lastMs > 0 {
				continue
			}
			why = errNoRecord
		case why == nil, hasNone && !l.Ran:
			continue
		case lastMs > 0:
			why = fmt.Errorf("%w, and its last upload is from before the application's end", why)
		case !l.Ran:
			why = fmt.Errorf("%w, and the application may have run there", why)
		case !l.Node.Active():
			why = fmt.Errorf("%w, and has uploaded none", why)
		}
		missing = append(missing, MissingLog{Node: l.name(), Why: why, Partial: uploaded[l.name()]})
	}
	if uploads.err != nil {
		missing = slices.Insert(missing, 0, MissingLog{Node: Uploads, Why: uploads.err})
	}
	return missing
}

// missingFiles returns the logs that the nodes remember, and that are neither on them nor uploaded.
func missingFiles(listings []nodeListing, found map[Log]Log, uploadsErr error) (missing MissingLogs) {
	hasSome := map[ContainerID]bool{}
	for log := range found {
		hasSome[log.Container] = true
	}
	for _, l := range listings {
		for _, container := range l.containers {
			if container.Wrote == nil {
				continue
			}
			gone := MissingLog{Node: l.name(), Container: container.Container, Why: errors.New(container.IfGone)}
			if uploadsErr != nil {
				gone.Why = fmt.Errorf("in an upload that cannot be read, or else: %w", gone.Why)
			}
			if !hasSome[container.Container] {
				missing = append(missing, gone)
				continue
			}
			for _, name := range *container.Wrote {
				if _, ok := found[Log{Container: container.Container, Name: name}]; !ok {
					gone.Name = name
					missing = append(missing, gone)
				}
			}
		}
	}
	return missing
}
