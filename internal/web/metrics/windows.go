package metrics

import (
	"github.com/clew-project/clew/internal/base/promtext"
	"github.com/clew-project/clew/internal/core/calendar"
)

func writeWindows(w *Writer, s *state) {
	table := s.Config.Timetable
	var windows []calendar.Window
	var now calendar.Moment
	if table != nil {
		windows, now = table.Windows, table.At(s.NowMs)
	}
	w.Gauge("clew_window_in_force", "1 while the window's settings apply, which includes its lead time.")
	for i, window := range windows {
		w.Sample(promtext.OneIf(now.InForce.Has(i)), "window", window.Name)
	}
	w.Gauge("clew_window_open", "1 within the window's own hours.")
	for i, window := range windows {
		w.Sample(promtext.OneIf(now.Open.Has(i)), "window", window.Name)
	}
}
