package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/cli/webclient"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/web/status"
)

// explainTrouble prints why granted containers do no work, and how they have failed.
func explainTrouble(s *sheet, r *why.Report) {
	for _, stall := range r.Stalls {
		s.row()
		s.field("Held up", stall.Code+": "+stall.Sentence)
		explainExample(s, stall.Example)
		s.field("What to do", stall.Advice)
	}
	for _, f := range r.Failures {
		s.row()
		s.field("Failure", fmt.Sprintf("%s: %s", f.Code, f.Sentence))
		s.field("Node", f.Gathered)
		explainExample(s, f.Example)
		s.field("It said", strings.Join(f.Lines, "\n"))
		s.field("What to do", f.Advice)
	}
	if len(r.Notes) > 0 {
		s.row()
		s.field("Note", strings.Join(r.Notes, "\n"))
	}
}

func explainExample(s *sheet, k *why.Example) {
	if k == nil {
		return
	}
	text := k.Container.String()
	if k.Task != "" {
		text += " (" + k.Task + ")"
	}
	if k.Node != "" {
		text += " on " + k.Node
	}
	if k.Exit != nil {
		text += fmt.Sprint(", exit status ", *k.Exit)
	}
	s.field("Container", text)
	if k.Link != "" {
		s.field("Logs", "clew logs "+k.Container.String())
	}
}

const endedTimeout = 5 * time.Second

// addEnded asks the web port for the ended containers, for which YARN's protocols have no call.
func (d *appDetail) addEnded(cmd *cobra.Command) error {
	return withWeb(func(cmd *cobra.Command, c *webclient.Client, _ []string) error {
		var page status.AppPage
		ctx, cancel := context.WithTimeout(cmd.Context(), endedTimeout)
		defer cancel()
		err := c.Get(ctx, "/clew/v1/apps/"+d.ID.String(), nil, &page)
		if errors.Is(err, webclient.ErrNotClew) {
			return nil // Hadoop's ResourceManager keeps no such record
		}
		d.Ended = page.Ended
		d.takeUse(&page)
		d.takeLending(&page)
		return err
	})(cmd, nil)
}

func listEnded(s *sheet, ended *status.Ended) {
	if ended == nil {
		return
	}
	s.row()
	s.row("ENDED CONTAINER", "NODE", "ENDED", "EXIT", "RESULT")
	for _, k := range ended.Containers {
		s.row(k.ID, k.Node, formatTime(time.UnixMilli(k.EndMs)), k.Exit, k.Result)
	}
	if more := ended.Succeeded + ended.Stopped + ended.Failed - len(ended.Containers); more > 0 {
		s.row()
		s.row(fmt.Sprintf("And %d more. In all, %d succeeded, %d were stopped and %d failed.",
			more, ended.Succeeded, ended.Stopped, ended.Failed))
	}
}
