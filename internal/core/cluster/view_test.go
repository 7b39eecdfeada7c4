package cluster

import (
	"testing"

	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/test/reads"
)

// Each history is run twice. The second time, all that a View offers is read at random points, inside batches too.
func TestReadsChangeNoEvent(t *testing.T) {
	t.Parallel()
	reader := reads.New(t, 1)
	for seed := range uint64(*histories / 20) {
		unread := simulate(t, seed)
		read := simulate(t, seed, func(s *simulation) { s.reader = reader })
		if unread.digest != read.digest {
			t.Errorf("seed %d: reading changed the events", seed)
		}
	}
	missed := reader.NeverCalled()
	if len(missed) > 0 {
		t.Errorf("there were no arguments for %v", missed)
	}
}

func (s *simulation) letRead() {
	if s.reader == nil {
		return
	}
	v := s.rm.View()
	v.Scheduler().QueueUsage(v.Scheduler().Queue("root"))
	master := ids.Container{Attempt: ids.Attempt{App: appID(s.submitted), Seq: 1}, Seq: s.epoch<<ids.EpochShift | 1}
	s.reader.Maybe(100, v, "", "root.a", s.nowMs, master, calendar.Set(0), AppRunning)
}
