package cli

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/plan"
)

// exitUnmet is the exit code of a plan that was written, and is not safe to apply without reading it.
const exitUnmet = 3

type planFlags struct {
	replayFlags
	dir, previous     string
	target            string
	example, shrink   bool
	allDays           bool
	holdOut, headroom uint
	replays           uint
	growthReplays     uint16
}

func newPlanCommand() *cobra.Command {
	var f planFlags
	cmd := f.addTo(&cobra.Command{
		Use:   "plan TRACE --sla FILE -o DIR",
		Short: "Find the smallest change of queue settings that meets SLAs and harms no queue",
		Long: `Search, by replaying a trace, for the smallest change of capacities or weights, maximums, AM shares, user limits
and preemption settings that meets the SLAs. If the current settings meet them, nothing changes. DIR gets the
scheduler's file with the rest untouched, the diff, and the evidence. If DIR holds an earlier plan, the drift since
then is reported. For a trace from Hadoop, the plan has nothing that only clew honours, and ends with the steps that
apply it there.

The exit code is 0 only if, over the whole trace, every SLA is met, every application that runs today still runs, no
queue's P95 completion time grows by both a quarter and a minute unless the SLA file accepts that, and the replay is
within 25% of any recorded times. Otherwise the best plan is written, the report names its price, and the code is 3.`,
		Example: `  clew plan --example -o /tmp/plan
  clew plan month.trace.gz --config /etc/hadoop/conf --sla sla.yaml -o plan`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	})
	flags := cmd.Flags()
	flags.StringVarP(&f.dir, "output", "o", "", "the `directory` to write the plan into")
	flags.StringVar(&f.previous, "previous", "", "report the drift since the plan in this `directory` (default that of -o)")
	flags.StringVar(&f.target, "for", "", "plan for `hadoop|clew` (default where the trace was recorded)")
	flags.BoolVar(&f.example, "example", false, "plan a generated workload, whose files go into DIR/example")
	flags.BoolVar(&f.shrink, "shrink", false,
		"also cut the guarantees of the queues with an SLA to the least that is safe")
	flags.BoolVar(&f.allDays, "all-days", false, "search every day of a long trace, and not only the hardest")
	flags.UintVar(&f.holdOut, "hold-out", 30, "the `percentage` of the days, the last ones, kept from the search to test the plan on")
	flags.UintVar(&f.headroom, "headroom", 10,
		"the `percentage` to add to each guarantee or limit that the search sets")
	flags.UintVar(&f.replays, "replays", 300, "the replays after which the search tries no new change")
	flags.Uint16Var(&f.growthReplays, "growth-replays", 0,
		"the replays for finding how much growth the SLAs stand, or 0 for none (default up to 30, by the trace's size)")
	_ = cmd.MarkFlagRequired("output")
	cmd.MarkFlagsOneRequired("sla", "example")
	cmd.MarkFlagsMutuallyExclusive("sla", "example")
	return cmd
}

func (f *planFlags) run(cmd *cobra.Command, args []string) error {
	switch {
	case f.example == (len(args) == 1):
		return usageError("name one trace, or say --example")
	case len(f.configs) > 1 || len(f.nodes) > 1:
		return usageError("a plan starts from one --config and one --nodes")
	case !slices.Contains([]string{"", "hadoop", "clew"}, strings.ToLower(f.target)):
		return usageError("--for is hadoop or clew, not %q", f.target)
	case f.holdOut >= 100 || f.replays == 0:
		return usageError("--hold-out must be under 100, and --replays more than 0")
	}
	if err := plan.CheckDir(f.dir); err != nil {
		return err
	}
	if err := f.checkKeepsInputs(args); err != nil {
		return err
	}
	if f.example {
		tracePath, configPath, slaPath, err := plan.WorkedExample.Write(filepath.Join(f.dir, "example"))
		if err != nil {
			return err
		}
		args, f.configs, f.slaPath = []string{tracePath}, []string{configPath}, slaPath
	}
	return readTrace(cmd, args[0], func(t trace.Trace) error { return f.plan(cmd, t) })
}

// checkKeepsInputs refuses to write a plan over a file that it is made from.
func (f *planFlags) checkKeepsInputs(traces []string) error {
	inputs := slices.Concat(traces, f.configs, []string{f.slaPath})
	for _, dir := range f.configs {
		for _, name := range plan.ConfigFiles {
			inputs = append(inputs, filepath.Join(dir, name))
		}
	}
	for _, name := range slices.Concat(plan.ConfigFiles, []string{plan.PlanFile, plan.DiffFile, plan.ReportFile}) {
		if err := checkNotInput(filepath.Join(f.dir, name), inputs); err != nil {
			return err
		}
	}
	return nil
}

// hadoop returns nil for a plan that is for clew.
func (f *planFlags) hadoop(h *trace.Header, site *conf.Config) *plan.Hadoop {
	recorded := h.FromHadoop()
	if strings.EqualFold(f.target, "clew") || f.target == "" && recorded == nil {
		return nil
	}
	recorded = cmp.Or(recorded, &trace.HadoopSite{})
	return &plan.Hadoop{HadoopSite: *recorded.With(site), OwnFile: nth(f.configs, 0) != recordedConfig}
}

func (f *planFlags) plan(cmd *cobra.Command, t trace.Trace) error {
	setups, options, err := f.load(cmd, t)
	if err != nil {
		return err
	}
	t, err = f.prepare(t, setups[0].Queues, &options)
	if err == nil && strings.EqualFold(f.chains, "off") && options.Growth == nil {
		t, err = trace.Keep(t)
	}
	if err != nil {
		return err
	}
	in := plan.Input{
		Trace: t, Setup: setups[0], Options: options, Shrink: f.shrink,
		HoldOut: float64(f.holdOut) / 100, Headroom: float64(f.headroom) / 100, MaxReplays: int(f.replays),
		GrowthReplays: plan.AutoReplays,
	}
	if !f.allDays {
		in.SampleAbove = plan.SampleAbove
	}
	if cmd.Flags().Changed("growth-replays") {
		in.GrowthReplays = int(f.growthReplays)
	}
	in.Hadoop = f.hadoop(&t.Header, in.Setup.Queues.Site)
	if nth(f.configs, 0) != recordedConfig {
		keys, err := plan.SiteKeysFor(in.Setup.Queues.Files.Main)
		if err != nil {
			return err
		}
		in.SiteKeys = slices.Sorted(maps.Keys(keys))
	}
	if in.Previous, err = plan.Read(cmp.Or(f.previous, f.dir)); err != nil {
		return err
	} else if in.Previous == nil && f.previous != "" {
		return fmt.Errorf("%s has no %s", f.previous, plan.PlanFile)
	}
	bar := newProgress(cmd, "searching", int64(f.replays))
	in.Progress = func() { _ = bar.Add(1) }
	p, err := plan.Make(cmd.Context(), in)
	if _ = bar.Finish(); err != nil {
		return withReplayHint(err)
	}
	if err := p.WriteDir(f.dir); err != nil {
		return err
	}
	if err := showDocument(cmd, p, p.Document(false)); err != nil {
		return err
	}
	notify(cmd, fmt.Sprintf("wrote %s, %s, %s and %s in %s",
		p.SchedulerFile(), trace.SiteFile, plan.DiffFile, plan.ReportFile, f.dir))
	if !p.Safe {
		return &exitError{code: exitUnmet}
	}
	return nil
}
