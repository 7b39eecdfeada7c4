package calendar

import (
	"time"

	"github.com/clew-project/clew/internal/base/human"
)

// During names some windows for a sentence, as in "in window night".
func During(windows []string) string {
	switch len(windows) {
	case 0:
		return "outside the windows"
	case 1:
		return "in window " + windows[0]
	}
	return "where windows " + human.List(windows) + " overlap"
}

// Time spells a time as the calendar's zone has it, with the seconds only if there are any.
func (c *Calendar) Time(atMs int64) string {
	t, layout := time.UnixMilli(atMs).In(c.Zone), "Mon 2006-01-02 15:04"
	if t.Second() != 0 {
		layout += ":05"
	}
	return t.Format(layout) + " " + c.Zone.String()
}

// Describe says when a window is open, as in "22:00-06:00 Europe/Berlin, with a lead time of 30m".
func (c *Calendar) Describe(w Window) string {
	text := w.When.String() + " " + c.Zone.String()
	if w.LeadMs > 0 {
		text += ", with a lead time of " + human.ExactDuration(w.LeadMs)
	}
	return text
}
