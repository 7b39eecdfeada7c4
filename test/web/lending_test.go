//go:build interop

package web_test

import (
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

// prints checks that a command's output has each text, whatever the white space between its words.
func (s *scene) prints(command string, texts ...string) {
	s.t.Helper()
	output, err := rig.Output(s.Clew(strings.Fields(command)...))
	rig.Check(s.t, err)
	s.t.Logf("clew %s\n%s", command, output)
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), text) {
			s.t.Errorf("clew %s does not say %q", command, text)
		}
	}
}

func TestLendingInTheConsoleAndTheCommands(t *testing.T) {
	s := startScene(t, rig.Config{RM: rig.Clew, Yarn: rig.Props{"clew.reclaim.mode": "on"}}, 1, play.Size(4096, 4))
	node, b, home := s.nodes[0], openBrowser(t), "http://"+s.Addr.Web
	_, held, err := s.stage.RunSpark(t.Context(), rig.User(), "default", 4, 4)
	rig.Check(t, err)
	node.Idle(4096, held)
	app, extra, err := s.stage.RunSpark(t.Context(), rig.User(), "default", 2, 2)
	rig.Check(t, err)
	b.visit(home + "/#/")
	b.sees("2G is lent to 2 extra containers", "1 can lend")
	b.signIn(rig.User())
	s.prints("lending", "2G is lent to 2 extra containers", "lends 1")

	node.Evict(extra[0])
	node.Offer(&yarnpb.NodeLending{State: yarnpb.LendingState_BACKING_OFF.Enum(), Reason: new(markup)})
	for name, page := range map[string][]string{
		"overview":    {"", "1 container, losing", "1 backing off"},
		"queue":       {"queues/root.default", "Beside that it has 1 GB on lent memory", "Evicted"},
		"nodes":       {"nodes?lending=backing-off", node.ID.String(), "<b>bold</b>"},
		"node":        {"nodes/" + node.ID.String(), "to 1 extra container", "Backing off: ", "<b>bold</b>"},
		"app":         {"apps/" + app.ID.String(), "1 GB on lent memory", "2 granted, 0 promoted", "extra"},
		"preemptions": {"preemptions", "Evicted from lent memory", "Nothing was preempted", "Evictions"},
		"usage":       {"usage", "and 1 was evicted"},
	} {
		b.atEachWidth("lending-"+name, home+"/#/"+page[0], func() { b.sees(page[1:]...) })
	}
	s.prints("lending", "and 1 was evicted", "root.default", node.ID.String()+" backing-off 1G")
	s.prints("top --once", "1G is lent to 1 extra container", "LENT")
	s.prints("queues default", "On lent memory", "Evicted 1")
	s.prints("app "+app.ID.String(), "On lent memory 1G", "2 granted, 0 promoted, 1 evicted", "(lent)")
	s.prints("preemptions", "killed 0 containers", "evicted from lent memory 1 container", app.ID.String())
	s.prints("usage", "LENT", "and 1 was evicted")
	s.prints("usage --csv", "resource-seconds,lent-mean,lent-peak", ",2048 ")
	s.prints("waste", "and 1 was evicted")
}
