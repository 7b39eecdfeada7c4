package cli

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/cli/webclient"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
	"github.com/clew-project/clew/internal/whatif/replay"
	"github.com/clew-project/clew/internal/whatif/report"
	"github.com/clew-project/clew/internal/whatif/traceusage"
)

func addPeriodFlags(cmd *cobra.Command, from string) *cobra.Command {
	cmd.Flags().String("from", from, "start of the period: a local `time` such as \"2026-03-14 01:00\", yesterday, or how long ago")
	cmd.Flags().String("to", "", "end of the period, a `time` like --from (default now)")
	return cmd
}

// periodQuery returns --from and --to as parameters.
func periodQuery(cmd *cobra.Command) (url.Values, error) {
	query := url.Values{}
	for _, name := range []string{"from", "to"} {
		if text := cmd.Flag(name).Value.String(); text != "" {
			t, err := human.Moment(text, time.Now())
			if err != nil {
				return nil, usageError("--%s: %v", name, err)
			}
			query.Set(name+"Ms", strconv.FormatInt(max(t.UnixMilli(), 0), 10))
		}
	}
	return query, nil
}

type usageFlags struct {
	queue, step, by, resource string
	csv                       bool
	prices                    priceFlags
	// replay is for a trace.
	replay replayFlags
}

func newUsageCommand() *cobra.Command {
	var f usageFlags
	cmd := addPeriodFlags(addJSONFlag(&cobra.Command{
		Use:   "usage [TRACE]",
		Short: "Show what queues wanted, got and really used over time",
		Long: `Show each queue's demand, allocation and guarantee from the ResourceManager's history, with its SLAs. Demand is
allocated plus pending, and is never capped. With --step there is a row for each step. With --by the rows are
the resource-seconds of each user or tag. With --price they are a bill, in which use within the queue's guarantee
and use above it are charged apart.

Given a trace, it needs no cluster: the figures are those of a replay of all of it, or of --from and --to.`,
		Example: `  clew usage --from 7d
  clew usage --queue etl --from yesterday --step 15m
  clew usage --from 2026-03-01 --to 2026-04-01 --by user --csv
  clew usage --from 30d --by user --price memory=0.004,vcores=0.03 --borrowed-price memory=0.002
  clew usage month.trace.gz --step 1d`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}), "1d")
	cmd.Flags().StringVarP(&f.queue, "queue", "q", "", "show only this `queue` and those below it")
	cmd.Flags().StringVar(&f.step, "step", "", "give a row for each `duration`, such as 5m or 1d")
	cmd.Flags().StringVar(&f.by, "by", "", "give resource-seconds by `user|tag`")
	cmd.Flags().StringVar(&f.resource, "resource", resource.MemoryName, "the resource `type` of the table; CSV and JSON have all")
	cmd.Flags().BoolVar(&f.csv, "csv", false, "print CSV")
	f.prices.addTo(cmd)
	f.replay.addSetup(cmd)
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	_ = cmd.RegisterFlagCompletionFunc("queue", completeQueues)
	return cmd
}

func (f *usageFlags) run(cmd *cobra.Command, args []string) error {
	query, err := periodQuery(cmd)
	if err != nil {
		return err
	}
	query.Set("queue", f.queue)
	query.Set("by", strings.ToLower(f.by))
	if f.step != "" {
		stepMs, err := human.Point.DurationMs(f.step, 0)
		if err != nil || stepMs == 0 || stepMs%human.MinuteMs != 0 {
			return usageError("--step must be a whole number of minutes, such as 5m or 1d, not %q", f.step)
		}
		query.Set("stepMs", strconv.FormatInt(stepMs, 10))
		query.Set("byStep", "true")
	}
	if f.prices.given() {
		query.Set("split", "true")
	}
	var u history.Usage
	switch {
	case len(args) == 1:
		err = readTrace(cmd, args[0], func(t trace.Trace) error { return f.replayed(cmd, t, query, &u) })
	case slices.ContainsFunc([]string{"config", "nodes", "sla", "move"}, cmd.Flags().Changed):
		err = usageError("--config, --nodes, --sla and --move are for a trace")
	default:
		err = withWeb(func(cmd *cobra.Command, c *webclient.Client, _ []string) error {
			return c.Get(cmd.Context(), "/clew/v1/usage", query, &u)
		})(cmd, nil)
	}
	if err != nil {
		return err
	}
	if f.resource == "memory" {
		f.resource = resource.MemoryName
	}
	if !slices.Contains(u.Resources, f.resource) {
		return usageError("--resource must be one of %s", strings.Join(u.Resources, ", "))
	}
	if f.queue != "" && f.queue != "root" {
		if u.Queues = slices.DeleteFunc(u.Queues, func(q usage.QueueTable) bool { return q.Queue == "root" }); len(u.Queues) == 0 {
			return fmt.Errorf("history has no queue %s in that period", f.queue)
		}
	}
	for _, remark := range usageRemarks(&u) {
		defer notify(cmd, remark)
	}
	switch {
	case f.prices.given():
		err = f.showBill(cmd, &u)
	case f.csv:
		err = writeCSV(cmd.OutOrStdout(), f.csvRows(&u))
	default:
		err = show(cmd, u, func(s *sheet) { f.list(s, &u) })
	}
	switch {
	case err != nil:
		return err
	case u.Damaged:
		return errHistoryDamaged
	case f.prices.given() && len(u.Unaccounted) > 0:
		return errors.New("the bill is incomplete: a crash lost some of the period's resource-seconds")
	}
	return nil
}

// replayed answers from a trace the query that history would have been sent.
func (f *usageFlags) replayed(cmd *cobra.Command, t trace.Trace, query url.Values, u *history.Usage) error {
	q := history.Query{Queue: f.queue, By: query.Get("by"), ByStep: query.Has("byStep"), ToMs: trace.MaxTimeMs}
	q.Split = query.Has("split")
	if !cmd.Flags().Changed("from") {
		query.Del("fromMs")
	}
	for name, ms := range map[string]*int64{"fromMs": &q.FromMs, "toMs": &q.ToMs, "stepMs": &q.StepMs} {
		if query.Has(name) {
			*ms, _ = strconv.ParseInt(query.Get(name), 10, 64) // it was formatted from one
		}
	}
	switch {
	case q.By != "" && q.By != "user" && q.By != "tag":
		return usageError("--by must be user or tag, not %q", f.by)
	case len(f.replay.configs) > 1 || len(f.replay.nodes) > 1:
		return usageError("give one --config and one --nodes")
	case t.Config == nil && len(f.replay.configs) == 0 && conf.Dir(confFlag(cmd)) != "":
		f.replay.configs = []string{conf.Dir(confFlag(cmd))}
	}
	setups, options, err := f.replay.load(cmd, t)
	if err != nil {
		return err
	}
	t, err = f.replay.prepare(t, setups[0].Queues, &options)
	if err != nil {
		return err
	}
	found, accuracy, err := traceusage.Of(cmd.Context(), t, setups[0], options, q)
	if err != nil {
		return withReplayHint(err)
	}
	notify(cmd, fmt.Sprintf("these are the figures of a replay, so USED is empty. %s", accuracy))
	*u = *found
	return nil
}

var errHistoryDamaged = errors.New(
	"the answer is incomplete: history files are damaged or missing, and the ResourceManager's log names them")

func describeGap(g trace.Gap) string {
	return fmt.Sprintf("gap of %s from %s: %s", human.Duration(g.ToMs-g.FromMs), human.Time(g.FromMs, time.Local), g.Reason)
}

func usageRemarks(u *history.Usage) (remarks []string) {
	for _, d := range u.Dominant {
		remarks = append(remarks, d.String())
	}
	for _, gaps := range [][]trace.Gap{u.Unaccounted, u.Gaps} {
		for _, g := range slices.Backward(gaps[max(len(gaps)-10, 0):]) {
			remarks = append(remarks, describeGap(g))
		}
	}
	if u.UsedIsEstimate {
		remarks = append(remarks, "used is an estimate: Hadoop's NodeManager reports one sum, which is shared out by size")
	}
	if u.SLAError != "" {
		remarks = append(remarks, "the SLA file cannot be used: "+u.SLAError)
	}
	return remarks
}

// usageRow is a queue in one step, or over the whole period.
type usageRow struct {
	atMs, coveredMs int64
	queue           string
	at              func(m usage.Measure, resourceName string) (mean, peak float64)
	misses          int
}

func (f *usageFlags) rows(u *history.Usage) (rows []usageRow) {
	var allMs int64
	for _, ms := range u.CoveredMs {
		allMs += ms
	}
	for i := range u.Queues {
		q := &u.Queues[i]
		if f.step == "" {
			rows = append(rows, usageRow{u.FromMs, allMs, q.Queue, func(m usage.Measure, name string) (float64, float64) { return u.Overall(q, m, name) }, 0})
			continue
		}
		misses := missesByStep(u, q.Queue)
		for step, ms := range u.CoveredMs {
			at := func(m usage.Measure, name string) (float64, float64) { return q.At(m, name, step) }
			rows = append(rows, usageRow{u.FromMs + int64(step)*u.StepMs, ms, q.Queue, at, misses[int64(step)]})
		}
	}
	return rows
}

func missesByStep(u *history.Usage, queue string) map[int64]int {
	counts := map[int64]int{}
	for _, result := range u.SLAs {
		for _, miss := range result.Missed {
			if sla.InQueue(miss.Queue, queue) {
				counts[(miss.SubmitMs-u.FromMs)/u.StepMs]++
			}
		}
	}
	return counts
}

func (f *usageFlags) list(s *sheet, u *history.Usage) {
	if f.by != "" {
		for _, row := range f.accountRows(u, func(ms int64) string { return human.Time(ms, time.Local) }) {
			s.row(cellsOf(row)...)
		}
		return
	}
	s.row(fmt.Sprintf("%s from %s to %s, as mean/peak", f.resource, human.Time(u.FromMs, time.Local), human.Time(u.ToMs, time.Local)))
	header, spell := []any{"QUEUE", "DEMAND", "ALLOCATED", "USED", "PENDING", "WAITS-FOR", "GUARANTEE", "BORROWED"}, human.Short
	anyLent := u.Lending != nil && u.Lending.Real.LentMBSeconds > 0
	if anyLent {
		header = append(header, "LENT")
	}
	if f.resource == resource.MemoryName {
		spell = human.Memory
	}
	if f.step != "" {
		s.row(append(append([]any{"TIME"}, header...), "SLA-MISSES")...)
	} else {
		s.row(append(header, "APPS", strings.ToUpper(f.resource)+"-SECONDS")...)
	}
	for _, row := range f.rows(u) {
		both := func(m usage.Measure) string {
			if mean, peak := row.at(m, f.resource); peak > 0 {
				return spell(mean) + "/" + spell(peak)
			} else if row.coveredMs == 0 {
				return "gap"
			}
			return ""
		}
		guarantee, _ := row.at(usage.Guarantee, f.resource)
		cells := []any{row.queue, both(usage.Demand), both(usage.Allocated), both(usage.Used), both(usage.Pending), mainWait(row, f.resource), spell(guarantee), both(usage.Borrowed)}
		if anyLent {
			cells = append(cells, both(usage.Lent))
		}
		if f.step != "" {
			s.row(append(append([]any{formatTime(time.UnixMilli(row.atMs))}, cells...), row.misses)...)
		} else {
			apps, seconds := accountOf(u, row.queue, f.resource)
			s.row(append(cells, apps, seconds)...)
		}
	}
	listPastLending(s, u.Lending)
	if len(u.SLAs) > 0 {
		s.row()
		s.row("SLA", "GOAL", "RESULT")
	}
	for _, result := range u.SLAs {
		s.row(result.Name, result.Goal, result.Verdict())
	}
	var paths report.Document
	for _, result := range u.SLAs {
		if result.CriticalPath != nil {
			replay.AddPath(&paths, "SLA "+result.Name, "worst", result.CriticalPath, time.Local)
		}
	}
	if len(paths.Sections) > 0 {
		listDocument(s, &paths)
	}
}

// mainWait returns the class that most of the pending resources were in.
func mainWait(row usageRow, resourceName string) (class string) {
	var most float64
	for m := usage.Admission; m <= usage.Placement; m++ {
		if mean, _ := row.at(m, resourceName); mean > most {
			class, most = m.String(), mean
		}
	}
	return class
}

func accountOf(u *history.Usage, queue, resourceName string) (apps, seconds int64) {
	for _, a := range u.Accounts {
		if sla.InQueue(a.Queue, queue) {
			apps, seconds = apps+a.Apps, seconds+a.Seconds[resourceName]
		}
	}
	return apps, seconds
}

func (f *usageFlags) accountRows(u *history.Usage, spellTime func(int64) string) [][]string {
	rows := [][]string{{"FROM", "QUEUE", strings.ToUpper(f.by), "APPS"}}
	for _, name := range u.Resources {
		rows[0] = append(rows[0], strings.ToUpper(name)+"-SECONDS")
	}
	for _, a := range u.Accounts {
		row := []string{spellTime(cmp.Or(a.AtMs, u.FromMs)), a.Queue, a.Name, strconv.FormatInt(a.Apps, 10)}
		for _, name := range u.Resources {
			row = append(row, strconv.FormatInt(a.Seconds[name], 10))
		}
		rows = append(rows, row)
	}
	return rows
}

func (f *usageFlags) csvRows(u *history.Usage) [][]string {
	spellTime := func(ms int64) string { return time.UnixMilli(ms).Format(time.RFC3339) }
	if f.by != "" {
		return f.accountRows(u, spellTime)
	}
	number := func(n float64) string { return strings.TrimSuffix(strconv.FormatFloat(n, 'f', 2, 64), ".00") }
	rows := [][]string{{"from", "queue", "resource", "recorded-seconds"}}
	for m := range usage.Lent { // which comes last
		rows[0] = append(rows[0], m.String()+"-mean", m.String()+"-peak")
	}
	rows[0] = append(rows[0], "resource-seconds", "lent-mean", "lent-peak")
	for _, row := range f.rows(u) {
		for _, name := range u.Resources {
			cells := []string{spellTime(row.atMs), row.queue, name, number(float64(row.coveredMs) / 1000)}
			for m := range usage.Lent {
				mean, peak := row.at(m, name)
				cells = append(cells, number(mean), number(peak))
			}
			allocated, _ := row.at(usage.Allocated, name)
			if seconds := allocated * float64(row.coveredMs) / 1000; row.coveredMs == 0 {
				cells = append(cells, "")
			} else if f.step != "" {
				cells = append(cells, number(seconds))
			} else {
				_, exact := accountOf(u, row.queue, name)
				cells = append(cells, number(float64(exact)))
			}
			mean, peak := row.at(usage.Lent, name)
			cells = append(cells, number(mean), number(peak))
			if row.coveredMs == 0 {
				clear(cells[4:]) // a gap is not a zero
			}
			rows = append(rows, cells)
		}
	}
	return rows
}

// writeCSV keeps a user's text from being run as a formula by a spreadsheet.
func writeCSV(out io.Writer, rows [][]string) error {
	for i, row := range rows {
		for k, cell := range row {
			if row[k] = printable(cell, ""); i == 0 {
				row[k] = strings.ToLower(cell)
			} else if strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
				row[k] = "'" + row[k]
			}
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
}
