package history

import (
	"testing"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
)

func TestALargeClusterIsSavedALittleAtATime(t *testing.T) {
	const apps, tasks = 30, 1500
	w := newWorld(t, t.TempDir(), hourAgoMs)
	node := &cluster.NodeInfo{ID: ids.Node{Host: "vast", Port: 1}}
	w.check(w.c.RegisterNode(&cluster.Registration{Info: node, Total: resource.New(1<<30, 1<<20)}))
	var masters []*master
	for range apps {
		masters = append(masters, w.submit("ann", "clew-run"))
	}
	w.pass(5)
	for _, m := range masters {
		m.ask(1, tasks)
	}
	for len(w.granted) < apps*tasks {
		w.pass(0)
	}
	for _, app := range w.recorder.apps {
		app.changed, app.nextSaveMs = true, 0
	}
	unsaved := func() (count int) {
		for _, app := range w.recorder.apps {
			if app.changed {
				count++
			}
		}
		return count
	}
	read, mostInATurn := w.read, 0
	w.read = func(turn func(Cluster)) error {
		before := unsaved()
		defer func() { mostInATurn = max(mostInATurn, before-unsaved()) }()
		return read(turn)
	}
	for _, want := range []int{16, 2, 0} {
		w.pass(0)
		if unsaved() != want || mostInATurn != 2 {
			t.Fatalf("%d are unsaved, not %d, and one turn saved %d", unsaved(), want, mostInATurn)
		}
	}
	w.check(w.Close())
}
