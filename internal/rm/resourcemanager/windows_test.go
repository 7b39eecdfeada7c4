package resourcemanager

import (
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/rm/store/storetest"
)

// refreshWithWindow gives queue a 80% for an hour, which begins in two seconds. Standbys get the same file.
func (s *stand) refreshWithWindow(standbys ...*stand) {
	opens := time.Now().UTC().Add(2 * time.Second)
	keys := props{
		"clew.scheduler.windows": "w", "clew.scheduler.windows.zone": "UTC",
		"clew.scheduler.window.w.when":            opens.Format("15:04:05-") + opens.Add(time.Hour).Format("15:04"),
		"clew.scheduler.window.w.root.a.capacity": "80", "clew.scheduler.window.w.root.b.capacity": "20",
	}
	for key, value := range twoQueues {
		keys[queueconf.CapacityPrefix+key] = value
	}
	for _, rm := range append(standbys, s) {
		rm.writeProps("capacity-scheduler.xml", "", keys, nil)
	}
	must(s.t, s.admin(), yarnpb.RefreshQueues, &yarnpb.RefreshQueuesRequest{})
}

func (s *stand) isInWindow() bool {
	reply := must(s.t, s.as("ann"), yarnpb.GetQueueInfo, &yarnpb.GetQueueInfoRequest{QueueName: new("root.a")})
	return reply.GetQueueInfo().GetCapacity() > 0.79
}

func TestAWindowOpensByItselfAndOutlastsARestart(t *testing.T) {
	s := newStand(t, nil)
	s.addNode()
	s.refreshWithWindow()
	eventually(t, "the window", s.isInWindow)
	equal(t, strings.Count(s.log.String(), "queues reconfigured"), 1)
	s.restart()
	s.addNode()
	equal(t, s.isInWindow(), true)
}

func TestAWindowOutlastsAFailover(t *testing.T) {
	first, second := newPair(t, &storetest.Fake{}, "3600")
	first.addNode()
	first.refreshWithWindow(second.stand)
	eventually(t, "the window", first.isInWindow)
	check(t, first.Close())
	eventually(t, "the second to lead", second.Active)
	second.addNode()
	equal(t, second.isInWindow(), true)
}
