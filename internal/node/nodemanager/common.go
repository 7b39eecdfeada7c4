package nodemanager

import (
	"net"
	"time"

	"github.com/clew-project/clew/internal/base/background"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/node/disks"
)

// common is what all parts of a node share. It is complete once the node listens, and does not change after that.
type common struct {
	*settings
	id       ids.Node
	httpPort int
	started  time.Time

	localDirs, logDirs, stateDisk *disks.Set
	diskChecker                   *disks.Checker

	tally tally

	tasks  *background.Group // stopped when containers are no longer watched
	urgent chan struct{}     // holds a request for a heartbeat ahead of time
}

func newCommon(s *settings) *common {
	return &common{settings: s, started: time.Now(), tasks: background.NewGroup(), urgent: make(chan struct{}, 1)}
}

func (n *common) httpAddress() string { return net.JoinHostPort(n.id.Host, itoa(n.httpPort)) }

// hurry brings the next heartbeat forward. Calls made while one is in flight share the next.
func (n *common) hurry() { nudge(n.urgent) }

// nudge leaves a request in a channel that has room for one.
func nudge(requests chan<- struct{}) {
	select {
	case requests <- struct{}{}:
	default:
	}
}

// warnIf logs a failure that the node can live with.
func (n *common) warnIf(err error, message string, attributes ...any) {
	if err != nil {
		n.Log.Warn(message, append(attributes, "error", err)...)
	}
}
