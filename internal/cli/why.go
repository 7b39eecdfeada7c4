package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/whatif/estimate"
)

func newWhyCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:   "why [APP]",
		Short: "Say why an application waits, is held up or failed, and what to change",
		Long: `Say what holds an application back, who has the resources, which setting is responsible, and the smallest
change that would let it run. Say when it is expected to start and end.
Say why its granted containers do no work, and each way in which they have failed.
With no application, sum up all waiting work by queue and cause, and list the running work that is held up.`,
		Example: `  clew why
  clew why application_1700000000000_0001
  clew why application_1700000000000_0001 --json`,
		Args:              cobra.MatchAll(cobra.MaximumNArgs(1), appIDs),
		ValidArgsFunction: completeApps(activeStates),
		RunE: withReader(func(cmd *cobra.Command, c *reader, args []string) error {
			if len(args) == 0 {
				var summary why.Summary
				if err := c.Get(cmd.Context(), "/clew/v1/why", nil, &summary); err != nil {
					return err
				}
				return show(cmd, summary, func(s *sheet) { listWaits(s, &summary) })
			}
			report := estimate.Explained{Report: &why.Report{}}
			if err := c.Get(cmd.Context(), "/clew/v1/apps/"+mustAppID(args[0]).String()+"/why", nil, &report); err != nil {
				return err
			}
			err := show(cmd, report, func(s *sheet) { explainWait(s, report.Report, report.Estimate) })
			if err != nil || len(report.Missing) == 0 {
				return err
			}
			return fmt.Errorf("this answer is incomplete. %s", printable(strings.Join(report.Missing, " "), ""))
		}),
	})
}

func listWaits(s *sheet, summary *why.Summary) {
	switch {
	case summary.Apps == 0 && len(summary.HeldUp) == 0:
		s.row("No application is waiting.")
	case summary.Apps == 0:
		listHeldUp(s, summary.HeldUp)
	case len(summary.HeldUp) == 0:
		listGroups(s, summary)
	default:
		listGroups(s, summary)
		s.row()
		listHeldUp(s, summary.HeldUp)
	}
}

func listHeldUp(s *sheet, list []why.HeldUp) {
	s.row("RUNNING, but held up: " + human.Plural(len(list), "application") + ".")
	s.row()
	s.row("APPLICATION", "QUEUE", "CAUSE", "DETAIL")
	for _, h := range list {
		s.row(cmp.Or(h.App, "-"), h.Queue, cmp.Or(h.Code, "-"), cmp.Or(h.Sentence, "You may not view it."))
	}
}

func listGroups(s *sheet, summary *why.Summary) {
	s.row("QUEUE", "CLASS", "CAUSE", "APPS", "NEVER", "PENDING", "LONGEST", "APPLICATION")
	for _, g := range summary.Groups {
		s.row(g.Queue, g.Class, g.Code, g.Apps, g.Never, g.PendingText, human.Duration(g.WaitingMs), g.App)
	}
	if longest := summary.Groups[0]; longest.App != "" {
		s.row()
		s.row(longest.App + ": " + longest.Sentence)
	}
}

func explainWait(s *sheet, r *why.Report, e *estimate.Estimate) {
	s.row(r.Sentence)
	if r.Deadlock != nil {
		s.row(r.Deadlock.Sentence)
	}
	s.row()
	s.field("Application", fmt.Sprintf("%s (%s), user %s, queue %s, %s", r.App, r.Name, r.User, r.Queue, r.State))
	defer explainTrouble(s, r)
	if !r.Waiting {
		explainEstimate(s, e)
		return
	}
	if r.WaitingMs > 0 || r.Reading == nil { // Hadoop may not tell
		s.field("Waiting for", human.Duration(r.WaitingMs))
	}
	var waited []string
	for class := range scheduler.ClassCount {
		if ms := r.WaitedMs[class.String()]; ms > 0 {
			waited = append(waited, fmt.Sprint(class, " ", human.Duration(ms)))
		}
	}
	s.field("In all", strings.Join(waited, ", "))
	explainEstimate(s, e)
	for i, cause := range r.Causes {
		s.row()
		s.field("Cause", fmt.Sprintf("%s (%s)", cause.Code, cause.Class))
		if i > 0 {
			s.field("", cause.Sentence)
		}
		explainCause(s, &cause)
		if i == 0 && e != nil && e.IfApplied != nil {
			s.field("Start then", printable(e.IfApplied.Start, ""))
		}
	}
}

func explainEstimate(s *sheet, e *estimate.Estimate) {
	if e == nil {
		return
	}
	s.field("Start", printable(e.Start, ""))
	s.field("Rests on", printable(e.RestsOn, ""))
	s.field("End", e.End)
	s.field("SLA", e.Risk)
}

func explainCause(s *sheet, cause *why.Cause) {
	if at := cause.Setting; at != nil {
		origin := "default"
		if at.File != "" {
			origin = conf.Origin{File: at.File, Line: at.Line}.String()
		}
		s.field("Setting", fmt.Sprintf("%s = %s (%s)", at.Key, at.Value, origin))
	}
	var holders, nodes []string
	for _, h := range cause.Holders {
		holders = append(holders, printable(fmt.Sprintf("%s (%s), user %s, queue %s: %s", h.App, h.Name, h.User, h.Queue, h.Text), ""))
	}
	for _, n := range cause.Nodes {
		nodes = append(nodes, fmt.Sprint(n.Count, " ", n.Text))
	}
	s.field("Held by", strings.Join(holders, "\n"))
	s.field("Nodes", strings.Join(nodes, ", "))
	if m := cause.Master; m != nil {
		s.field("Container", m.Container)
		s.field("Last failure", m.LastFailure)
	}
	s.field("Suggestion", cause.Suggestion)
}
