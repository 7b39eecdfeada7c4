package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/cli/webclient"
	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/waste"
)

type wasteFlags struct {
	by, queue, user, name string
	limit                 uint
}

func newWasteCommand() *cobra.Command {
	var f wasteFlags
	cmd := addPeriodFlags(addJSONFlag(&cobra.Command{
		Use:   "waste",
		Short: "Show memory that was asked for and not used, and the sizes that would do",
		Long: `Show what applications asked for against what they used, the largest loss first. An application counts whole,
in the period in which it ended, or now if it still runs.

For a recurring job it gives the Spark, MapReduce, Tez or clew run settings that would have held every run in
history, with a margin. Runs are of one job if they share a user, a type, and a name but for its dates, ids and
counters.`,
		Example: `  clew waste
  clew waste --by queue --from 30d
  clew waste --name nightly-etl-2026-03-01 --json`,
		Args: cobra.NoArgs,
		RunE: withWeb(f.run),
	}), "7d")
	flags := cmd.Flags()
	flags.StringVar(&f.by, "by", waste.ByJob, "give a row for each `app|job|user|queue`")
	flags.StringVarP(&f.queue, "queue", "q", "", "only this `queue` and those below it")
	flags.StringVar(&f.user, "user", "", "only this `user`")
	flags.StringVar(&f.name, "name", "", "only the job that has a run of this `name`")
	flags.UintVar(&f.limit, "limit", 20, "list at most so many rows; the total covers all")
	_ = cmd.RegisterFlagCompletionFunc("queue", completeQueues)
	groupings := cobra.FixedCompletions(waste.Groupings, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc("by", groupings)
	return cmd
}

func (f *wasteFlags) run(cmd *cobra.Command, c *webclient.Client, _ []string) error {
	by := strings.ToLower(f.by)
	if !slices.Contains(waste.Groupings, by) {
		return usageError("--by must be app, job, user or queue, not %q", f.by)
	}
	query, err := periodQuery(cmd)
	if err != nil {
		return err
	}
	query.Set("by", by)
	query.Set("queue", f.queue)
	query.Set("owner", f.user)
	query.Set("name", f.name)
	query.Set("limit", fmt.Sprint(f.limit))
	var reply history.Waste
	if err := c.Get(cmd.Context(), "/clew/v1/waste", query, &reply); err != nil {
		return err
	}
	err = show(cmd, reply, func(s *sheet) {
		listWaste(s, reply.Report)
		listPastLending(s, reply.Lending)
	})
	if err != nil {
		return err
	}
	if reply.Hidden > 0 {
		notify(cmd, "left out, as you may not view them: "+human.Plural(reply.Hidden, "application"))
	}
	if reply.Unknown > 0 {
		notify(cmd, "left out, as no node reported their use: "+human.Plural(reply.Unknown, "application"))
	}
	for _, g := range reply.Gaps {
		notify(cmd, describeGap(g))
	}
	if len(reply.Gaps) > 0 {
		return errHistoryDamaged
	}
	return nil
}

func listWaste(s *sheet, r *waste.Report) {
	period := fmt.Sprintf("From %s to %s", formatTime(time.UnixMilli(r.FromMs)), formatTime(time.UnixMilli(r.ToMs)))
	if r.Total.Apps == 0 {
		s.row(period + ", there is no application whose use is known.")
		return
	}
	s.row(fmt.Sprintf("%s, %s used %s.", period, human.Plural(r.Total.Apps, "application"), describeSum(r.Total.Sum)))
	s.row()
	titles, _ := wasteLabels(r.By, &waste.Row{})
	s.row(append([]any{"IDLE", "ASKED", "USED", "MEMORY", "CPU"}, titles...)...)
	for i := range r.Rows {
		row := &r.Rows[i]
		_, labels := wasteLabels(r.By, row)
		about := aboutIf(row.Estimated)
		s.row(append([]any{
			about + human.Work(row.IdleMBSeconds), human.Work(row.AskedMBSeconds),
			about + human.Work(row.UsedMBSeconds), about + formatPart(row.UsedMBSeconds, row.AskedMBSeconds),
			about + formatPart(row.UsedVCoreSeconds, row.AskedVCoreSeconds),
		}, labels...)...)
	}
	if r.Omitted > 0 {
		s.row()
		s.row(fmt.Sprintf("And %d more, with less loss: raise --limit.", r.Omitted))
	}
	if r.Total.Estimated {
		s.row()
		s.row(estimateLegend)
	}
	listAdvice(s, r.Rows)
}

// wasteLabels returns the columns that say what a row is. A name comes last, since it may have spaces.
func wasteLabels(by string, row *waste.Row) (titles, cells []any) {
	switch by {
	case waste.ByApp:
		return []any{"ID", "USER", "QUEUE", "NAME"}, []any{row.ID, row.User, row.Queue, row.Name}
	case waste.ByJob:
		return []any{"RUNS", "USER", "TYPE", "JOB"}, []any{row.Apps, row.User, row.Type, row.Name}
	case waste.ByUser:
		return []any{"APPS", "USER"}, []any{row.Apps, row.User}
	}
	return []any{"APPS", "QUEUE"}, []any{row.Apps, row.Queue}
}

func listAdvice(s *sheet, rows []waste.Row) {
	var notes []string
	for i := range rows {
		row := &rows[i]
		// A job that has run once is no recurring job, and among others its row says enough.
		recurs := slices.ContainsFunc(row.Advice, func(a waste.Advice) bool { return a.Runs+a.LeftOut > 1 })
		if len(row.Advice) == 0 || !recurs && len(rows) > 1 {
			continue
		}
		s.row()
		s.row(fmt.Sprintf("%s (%s, %s)", row.Name, row.Type, row.User))
		for _, a := range row.Advice {
			s.field("  "+string(a.Role), describeAdvice(&a))
			if a.Note != "" && !slices.Contains(notes, a.Note) {
				notes = append(notes, a.Note)
			}
		}
	}
	if len(notes) > 0 {
		s.row()
	}
	for _, note := range notes {
		s.row(note)
	}
}

func describeAdvice(a *waste.Advice) string {
	text := "asks for " + formatMemory(a.AskedMB)
	if a.PeakMB > 0 {
		text += " and peaked at " + formatMemory(a.PeakMB)
	}
	if a.Settings == nil {
		return fmt.Sprintf("%s; no advice: %s", text, a.Reason)
	}
	text += fmt.Sprintf("; %s would do, going by %s", formatMemory(a.AdvisedMB), human.Plural(a.Runs, "run"))
	if a.LeftOut > 0 {
		text += fmt.Sprintf(" (%d more left out)", a.LeftOut)
	}
	for _, setting := range a.Settings {
		text += "\n  " + setting.String()
	}
	return text
}
