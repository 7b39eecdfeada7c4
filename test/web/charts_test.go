//go:build interop

package web_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/usage"
	"github.com/clew-project/clew/internal/whatif/report"
	"github.com/clew-project/clew/test/rig"
)

// longNight is usage over 25 October 2026, which in Berlin has the hour from 02:00 twice.
func longNight() *usage.Table {
	start := time.Date(2026, 10, 24, 20, 0, 0, 0, time.UTC) // 22:00
	series := usage.NewSeries(resource.DefaultTypes(), start.UnixMilli(), 900_000, 1000)
	hold := func(from, length time.Duration, demandGB int64) {
		levels := []usage.Level{{Queue: "root"}, {Queue: "root.a", Leaf: true}}
		for i, guaranteeGB := range []int64{100, 1} {
			levels[i].Amounts[usage.Guarantee] = resource.New(1024*guaranteeGB, 1)
			levels[i].Amounts[usage.Demand] = resource.New(1024*demandGB, 1)
		}
		series.Hold(levels, start.Add(from).UnixMilli(), start.Add(from+length).UnixMilli())
	}
	hold(0, time.Minute, 39)             // 22:00, which the next day's stub must not halve
	hold(2*time.Hour, time.Minute, 10)   // midnight
	hold(4*time.Hour, time.Minute, 20)   // 02:00 in summer time
	hold(5*time.Hour, time.Minute, 30)   // 02:00 again
	hold(6*time.Hour, time.Minute, 5)    // 03:00
	hold(0, 25*time.Hour+time.Minute, 0) // until 22:01
	return series.Table()
}

// History cannot be recorded in the past, so the page is handed a series that the same code has added up.
func TestUsageAcrossMidnightAndDaylightSaving(t *testing.T) {
	reply, err := json.Marshal(longNight())
	rig.Check(t, err)
	s := startScene(t, rig.Config{RM: rig.Clew}, 0, nil)
	b := openBrowser(t, chromedp.Env("TZ=Europe/Berlin"))
	b.visit("http://" + s.Addr.Web)
	b.sees("Overview")
	evaluate[bool](b, `{
		const real = fetch;
		const reply = `+quote(string(reply))+`;
		window.fetch = async (url, options) => url.includes('/usage') ? new Response(reply) : real(url, options);
		window.all = selector => [...document.querySelector('clew-usage').shadowRoot.querySelectorAll(selector)];
	}`)
	showsLongNight(b, "usage", "http://"+s.Addr.Web+"/#/usage")
}

// A report keeps to its own zone, wherever it is read.
func TestTheChartsOfAReport(t *testing.T) {
	document := &report.Document{Title: "A long night"}
	document.Add("Usage").Charts = &report.Charts{Zone: "Europe/Berlin", Views: []report.View{{Table: longNight()}}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(document.HTML())
	}))
	defer server.Close()
	b := openBrowser(t, chromedp.Env("TZ=Asia/Tokyo"))
	b.visit(server.URL)
	b.sees("A long night")
	evaluate[bool](b, "window.all = selector => [...document.querySelectorAll(selector)]")
	showsLongNight(b, "report", server.URL+"/#charts")
}

// showsLongNight needs the page to have a function all, which finds the charts' elements by a selector.
func showsLongNight(b *browser, name, url string) {
	has := func(selector, text string) {
		b.t.Helper()
		b.await("all(" + quote(selector) + ").some(e => e.textContent.includes(" + quote(text) + "))")
	}
	b.atEachWidth(name, url, func() {
		has("title", "demand peaks at 39%")
		has(".above", "off the chart, to 39G")
	})
	has("title", "a, 22:00 to 23:00: demand peaks at 39%")
	has("title", "a, 0:00 to 1:00: demand peaks at 10%")
	has("title", "a, 2:00 to 3:00: demand peaks at 30%")
	has("title", "a, 3:00 to 4:00: demand peaks at 5%")
	axis := evaluate[string](b, `all('[aria-label="Usage of root.a"] [text-anchor=middle]').map(e => e.textContent).join()`)
	if !strings.HasPrefix(axis, "25 Oct,03:00,06:00,09:00") {
		b.t.Errorf("the time axis reads %s", axis)
	}
	// A redraw clears the figures of a tap, so each look taps again.
	b.await(`['pointerdown', 'pointerleave'].every(type => {
		const svg = all('[aria-label="Usage of root.a"]')[0];
		return svg.dispatchEvent(new PointerEvent(type, {pointerType: 'touch', clientX: svg.getBoundingClientRect().left + 49}));
	}) && all('output').some(e => e.textContent.includes('24 Oct 22:00 · peak 39G'))`)
}
