//go:build interop

package web_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

const markup = `<img src=x onerror="window.pwned=1"><b>bold</b>`

var sharedCluster = rig.Config{
	RM: rig.Clew,
	Yarn: rig.Props{
		"resourcemanager.scheduler.monitor.enable": "true", "scheduler.maximum-allocation-mb": "16384",
		"resourcemanager.monitor.capacity.preemption.observe_only": "true", "resourcemanager.monitor.capacity.preemption.monitoring_interval": "200",
		"scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments": "100",
	}.Under("yarn."),
	Files: rig.CapacityFile(rig.Props{
		"root.queues": "prod,adhoc,research", "root.prod.queues": "etl,reports",
		"root.prod.capacity": "60", "root.adhoc.capacity": "15", "root.research.capacity": "25",
		"root.prod.etl.capacity": "60", "root.prod.reports.capacity": "40", "root.prod.etl.user-limit-factor": "2",
		"root.adhoc.maximum-capacity": "30", "root.adhoc.maximum-am-resource-percent": "0.1",
		"root.research.maximum-capacity": "60", "root.research.user-limit-factor": "3",
	}),
}

// fill makes research borrow, etl starve and a notebook wait for the AM limit. It returns the notebook.
func fill(s *scene) (waiting ids.App) {
	s.run("ops", "reports", "daily-revenue", 4096, 4096, 7, 7)
	s.run("lena", "adhoc", "notebook: churn cohorts", 4096, 4096, 3, 3)
	s.run("tomas", "research", "train-ranker", 4096, 8192, 18, 18)
	s.run("ops", "etl", "ingest-clickstream", 4096, 4096, 20, 11)
	return s.submit("amir", "notebook: pricing test", play.Managed("adhoc", play.Size(4096, 1))).ID
}

func TestConsole(t *testing.T) {
	s := startScene(t, sharedCluster, 8, play.Size(32768, 16))
	waiting, b, home := fill(s).String(), openBrowser(t), "http://"+s.Addr.Web

	step := func(name string, run func()) {
		t.Run(name, func(sub *testing.T) {
			b.t, s.t = sub, sub
			run()
		})
	}
	step("from the overview to the setting to change", func() {
		b.visit(home + "/cluster")
		b.sees("Overview", "Waiting now", "256 GB", "root.adhoc", "root.prod.etl")
		b.click(".wait.admission > a", "")
		b.sees("Why it waits", "queue-am-limit", "yarn.scheduler.capacity.root.adhoc.maximum-am-resource-percent", "capacity-scheduler.xml:", "notebook: churn cohorts")
	})
	step("queues say what their figures mean", func() {
		b.click("#top a", "Queues")
		b.sees("reports")
		b.click("button.fold[aria-label='Fold root.prod']", "")
		b.await("!document.body.innerText.includes('reports')")
		b.click("button.fold[aria-label='Fold root.prod']", "")
		b.sees("reports")
		b.click("td a", "research")
		b.sees("231.2%", "Above 100% is borrowing", "84 GB borrowed", "is no limit", "bounds each container, not the queue", "tomas")
	})
	step("the ledger names victims", func() {
		b.click("#top a", "Preemptions")
		b.sees("only observed", "would kill now", "containers of root.research", "starved now")
		b.atEachWidth("ledger", home+"/#/preemptions", func() { b.sees("ingest-clickstream (ops)") })
		b.click("summary", "")
		b.sees("train-ranker (tomas)")
	})
	step("an opened row stays with its entry", func() {
		evaluate[bool](b, `{
			const base = document.querySelector('link[rel=icon]').href;
			Promise.all(['dom', 'parts'].map(name => import(new URL('lib/' + name + '.js', base)))).then(([{h, patch}, {table}]) => {
				const list = rows => h('div', table([['', row => h('details', row)]], rows, '', {key: row => row, most: 3}));
				const shown = list(['b', 'c']);
				shown.querySelector('details').open = true;
				patch(shown, list(['a', 'b', 'c', 'd', 'e']));
				window.patched = shown.querySelector('[open]').textContent + ' in ' + shown.textContent;
			});
		}`)
		b.await("window.patched === 'b in abcand 2 more'")
	})
	step("every page fits, light and dark, wide and narrow", func() { showEveryPage(b, home, waiting) })
	step("search and paging", func() {
		for i := range 55 {
			s.submit("batch", fmt.Sprint("backfill-", i), play.Managed("adhoc", play.Size(4096, 1)))
		}
		b.click("#top a", "Applications")
		b.sees("1–50 of 60")
		b.click(".pager a", "Next")
		b.sees("51–60 of 60", "daily-revenue")
		b.write("input.search", "TOMAS ranker")
		b.await("document.querySelectorAll('tbody tr').length === 1 && document.activeElement.value === 'TOMAS ranker'")
		b.sees("train-ranker")
	})
	step("markup stays text, and only the owner kills", func() {
		app := s.submit("mallory", markup, play.Managed("adhoc", play.Size(4096, 1)))
		b.visit(home + "/#/apps")
		b.click("td a", markup)
		b.sees("Why it waits", "are for its owner")
		if strings.Contains(b.text(), "Kill") {
			b.t.Error("an anonymous visitor is offered Kill")
		}
		b.signIn("mallory")
		b.click("button", "Kill")
		b.write("dialog input", markup+"\r")
		b.sees("Killed", app.ID.String()+" was killed by user mallory", "message: "+markup)
		if evaluate[bool](b, "Boolean(window.pwned || document.querySelector('main img, main b'))") {
			b.t.Error("markup in a name or a diagnostic became elements")
		}
	})
	step("an outage is shown, with the last figures", func() {
		b.click("#top a", "Nodes")
		b.sees("127.1.0.8:8041")
		rig.Check(b.t, s.RM.Stop())
		b.sees("No answer since", "127.1.0.8:8041")
	})
}

// leastContrast is WCAG's ratio for the faintest badge, on the background of the page.
const leastContrast = `{
	const pen = new OffscreenCanvas(1, 1).getContext('2d');
	const luminance = (...colours) => {
		for (const colour of colours) {
			pen.fillStyle = colour;
			pen.fillRect(0, 0, 1, 1);
		}
		const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => v / 255)
			.map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	Math.min(21, ...[...document.querySelectorAll('.badge')].map(badge => {
		const style = getComputedStyle(badge);
		const ratio = luminance(style.color) / luminance(getComputedStyle(document.body).backgroundColor, style.backgroundColor);
		return Math.max(ratio, 1 / ratio);
	}));
}`

func showEveryPage(b *browser, home, app string) {
	pages := evaluate[[]string](b, "[...document.querySelectorAll('#top nav a')].map(a => a.hash)")
	pages = append(pages, "#/queues/root.research", "#/queues/root.prod", "#/apps/"+app, "#/nodes/127.1.0.1:8041")
	if !slices.Contains(pages, "#/preemptions") {
		b.t.Fatalf("the top bar has %v", pages)
	}
	var backgrounds []string
	for _, look := range []struct {
		name  string
		width int64
	}{{"light", 1280}, {"dark", 1280}, {"narrow", 390}, {"tablet", 900}} {
		b.resize(look.width, 800)
		for i, page := range pages {
			evaluate[bool](b, "document.querySelector('main').replaceChildren(), dispatchEvent(new Event('hashchange'))")
			b.visit(home + "/" + page)
			b.await("document.querySelector('main h1, main .notice')")
			if evaluate[bool](b, "document.documentElement.scrollWidth > innerWidth || !!document.querySelector('main > .notice.bad')") {
				b.t.Errorf("%s, %s, is too wide or shows an error:\n%s", page, look.name, b.text())
			}
			if contrast := evaluate[float64](b, leastContrast); contrast < 4.5 {
				b.t.Errorf("%s, %s, has a badge with a contrast of %.1f", page, look.name, contrast)
			}
			b.snap(fmt.Sprintf("%s-%02d", look.name, i))
		}
		backgrounds = append(backgrounds, evaluate[string](b, "getComputedStyle(document.body).backgroundColor"))
		b.click("button.theme", "")
	}
	if backgrounds[0] == backgrounds[1] {
		b.t.Errorf("both themes have the background %s", backgrounds[0])
	}
	b.resize(1280, 800)
}
