package cli

import (
	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/why"
)

// listWindows adds a table of the windows, if there are any.
func listWindows(s *sheet, windows *why.Windows) {
	if windows == nil {
		return
	}
	s.row()
	s.row("WINDOW", "WHEN", "LEAD-TIME", "NOW")
	for _, w := range windows.Windows {
		s.row(w.Name, w.When, human.ExactDuration(w.LeadMs), w.Status)
	}
	s.row()
}
