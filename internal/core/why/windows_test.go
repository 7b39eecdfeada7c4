package why

import (
	"fmt"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

// closedUntilNight has a task that fits the maximum of its queue only at night, beside some idle queues.
func closedUntilNight(t *testing.T, idleQueues int) (*site, ids.App) {
	keys := settings{
		"root.queues": "a,b", "root.a.capacity": "10", "root.a.maximum-capacity": "10", "root.b.capacity": "90",
		"root.a.user-limit-factor": "10", ".maximum-am-resource-percent": "1",
		queueconf.WindowKey("windows"): "night", queueconf.WindowKey("windows.zone"): "UTC",
		queueconf.WindowKey("window.night.when"):                    "22:00-23:00",
		queueconf.WindowKey("window.night.root.a.maximum-capacity"): "50",
	}
	for i := range idleQueues {
		keys["root.queues"] += fmt.Sprint(",q", i)
		keys[fmt.Sprintf("root.q%d.capacity", i)] = "0"
	}
	s := newSite(t, keys).addNodes(2, 16<<10)
	return s, s.job("ann", "root.a", 1, 8<<10)
}

func TestNoListSaysNeverOfWhatAWindowAllows(t *testing.T) {
	s, id := closedUntilNight(t, 0)
	group := All(s.View()).Groups[0]
	for _, sentence := range []string{Sentence(s.View(), id), group.Sentence} {
		if group.Never > 0 || !strings.Contains(sentence, "window night begins") {
			t.Errorf("%d can never run: %s", group.Never, sentence)
		}
	}
}

func TestOtherHoursAreWorkedOutOnceAndAgainWhenTheClusterChanges(t *testing.T) {
	s, id := closedUntilNight(t, 500)
	allocations := testing.AllocsPerRun(3, func() { Sentence(s.View(), id) })
	if allocations > 500 {
		t.Errorf("a sentence takes %v allocations, which is more than one for each queue", allocations)
	}
	s.settings[queueconf.WindowKey("window.night.root.a.maximum-capacity")] = "20"
	s.apply(nil)
	if All(s.View()).Groups[0].Never != 1 {
		t.Errorf("with a maximum that is too low at night too: %s", Sentence(s.View(), id))
	}
	s.addNodes(2, 16<<10)
	if All(s.View()).Groups[0].Never != 0 {
		t.Errorf("with twice the nodes: %s", Sentence(s.View(), id))
	}
}
