package mirror

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// explainUngranted gives Hadoop's reason for each application that nothing blocks under clew's rules.
// docs/reference/differences.md lists these.
func (b *builder) explainUngranted(blockers map[*app]*scheduler.Blocker) {
	b.reading.Ungranted = map[ids.App]string{}
	impossible := map[string]*app{} // the oldest in each leaf that can never be served
	var atMaximum *scheduler.Blocker
	for _, a := range slices.Backward(b.apps) {
		b.hasReservations = b.hasReservations || a.ReservedMB > 0
		switch blocker := blockers[a]; {
		case blocker == nil || a.queued.Stage != scheduler.Admitted:
		case blocker.Never:
			impossible[a.queued.Queue] = a
		case blocker.Setting == scheduler.SettingMaximum &&
			blocker.Used[blocker.Dimension] < blocker.Limit[blocker.Dimension]:
			atMaximum = blocker
		}
	}
	for _, a := range b.apps {
		if blockers[a] == nil || blockers[a].Code != scheduler.InLine {
			continue
		}
		b.reading.Ungranted[a.queued.ID] = b.hadoopsReason(a, impossible[a.queued.Queue], atMaximum)
		b.unseen("Whether nodes with room are late with their heartbeats.")
		if a.details == nil || a.queued.Master.Waiting {
			b.unseen("Blacklists: Hadoop shows one only for a single application, once its master has a container.")
		}
	}
}

func (b *builder) hadoopsReason(a, impossible *app, atMaximum *scheduler.Blocker) string {
	e := &a.queued
	var hosts, racks, strict bool
	if len(e.Asks) > 0 {
		strict = e.Asks[0].Strict
		for _, row := range e.Asks[0].Rows {
			isRack := strings.HasPrefix(row.Location, "/")
			hosts, racks = hosts || !isRack, racks || isRack
		}
	}
	switch {
	case e.Stage != scheduler.Admitted && b.hiddenWaits[e.Queue]:
		return "applications that ACLs hide wait in the same queue, and may be ahead of it"
	case b.isCapacity() && e.Stage != scheduler.Admitted && !b.hasQueueFile:
		return "it has not activated the application, perhaps for the user's max-parallel-apps, which only the " +
			"queue file has"
	case b.isCapacity() && e.Stage != scheduler.Admitted:
		return "it has not activated the application, and looks at the AM limit again only when an application " +
			"or a node comes or goes, or the queues are refreshed"
	case strict && hosts && !racks:
		return "it ignores a request for a host unless the host's rack is requested too"
	case b.isCapacity() && strict && racks && !hosts && b.config.Locality.NodeDelay >= 0:
		return "it never grants a request that is confined to a rack, unless node-locality-delay is -1"
	case b.isCapacity() && impossible != nil && impossible.queued.ID.Compare(e.ID) < 0:
		return fmt.Sprintf("it serves nothing behind %s, whose request the queue can never hold", impossible.ID)
	case b.isCapacity() && atMaximum != nil && !ids.QueueWithin(e.Queue, atMaximum.Queue):
		return fmt.Sprintf("it keeps what %s has left below its maximum from the other queues, and %s",
			atMaximum.Queue, b.paceClause())
	case b.hasReservations:
		return "it reserves a node whenever a request does not fit, and gives that node to nobody else; " +
			"besides, it " + b.paceClause()
	}
	return "it " + b.paceClause()
}

func (b *builder) paceClause() string {
	const clause = "grants only at a node's heartbeat"
	if b.config.Pace.PerHeartbeat != 1 {
		return clause
	}
	setting := b.config.Source(scheduler.SettingPace, "", "", "")
	return fmt.Sprintf("%s, and one container for each (%s)", clause, setting.Key)
}
