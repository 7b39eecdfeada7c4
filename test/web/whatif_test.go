//go:build interop

package web_test

import (
	"fmt"
	"testing"

	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

// replace types over what a field holds.
func (b *browser) replace(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("(e => (e.focus(), e.select(), true))(document.querySelector(%s))", quote(selector)))
	b.write(selector, text)
}

func figure(name, queue string) string {
	return fmt.Sprintf("input[aria-label='%s of %s']", name, queue)
}

func TestWhatIf(t *testing.T) {
	config := sharedCluster
	config.Yarn = config.Yarn.With(rig.Props{"yarn.admin.acl": rig.User()})
	s := startScene(t, config, 8, play.Size(32768, 16))
	fill(s)
	s.submit(markup, markup, play.Managed("adhoc", play.Size(4096, 1)))
	b, home := openBrowser(t), "http://"+s.Addr.Web

	b.visit(home + "/#/queues/root.adhoc")
	b.click("a.button", "What if")
	b.sees("needs to know who you are")
	b.signIn("lena")
	b.sees("for the cluster’s administrators")
	b.click("button", "Sign out")
	b.signIn(rig.User())

	b.replace(figure("capacity", "root.adhoc"), "25")
	b.sees("add up to 110%", "Error:")
	b.snap("whatif-unbalanced")
	b.click("button", "Take from the others in proportion")
	b.sees("<value>52.942</value>", "<value>22.058</value>", "root.prod.etl")
	b.replace(figure("maximum-am-resource-percent", "root.adhoc"), markup)
	b.shows(".notice.bad", "<b>bold</b>")
	b.replace(figure("maximum-am-resource-percent", "root.adhoc"), "0.5")
	b.sees("<value>0.5</value>")
	b.click("button", "Replay")
	b.sees("In short", "Who pays", "Users who gain", "History covers only")
	b.atEachWidth("whatif", evaluate[string](b, "location.href"), func() { b.sees("4. Apply") })
	b.click("summary", "How sure")
	b.sees("It rests on 6 applications")
	b.snap("whatif-details")
	if evaluate[bool](b, "Boolean(window.pwned || document.querySelector('main img, main b'))") {
		t.Error("markup in a name or a figure became elements")
	}

	// The cluster is full and nothing ends, so the waiting application breaks the watch.
	b.click("button", "Apply…")
	b.replace("dialog [name=amWait]", "soon\r")
	b.sees("max-am-wait soon")
	b.snap("whatif-dialog")
	b.replace("dialog [name=amWait]", "adhoc=3s\r")
	b.sees("am-wait in root.adhoc at most 3s", "which its watch rolled back", "Now version 3 is in force")
	b.snap("whatif-rolled-back")

	b.replace(figure("maximum-capacity", "root.research"), "70")
	b.sees("<value>70</value>")
	b.click("button", "Replay")
	b.click("button", "Apply…")
	b.replace("dialog [name=watch]", "2s\r")
	b.sees("The change is version 4, and is in force.", "watch passed")
	b.await("document.querySelector(" + quote(figure("maximum-capacity", "root.research")) + ").value === '70'")
}
