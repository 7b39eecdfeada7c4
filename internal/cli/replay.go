package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/cli/webclient"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
	"github.com/clew-project/clew/internal/whatif/report"
)

// recordedConfig stands, in place of a path, for the configuration that a trace holds.
const recordedConfig = replay.Recorded

// replayFlags are those that replay and plan share.
type replayFlags struct {
	configs, nodes []string
	slaPath        string
	moves          map[string]string
	workloadFlags
}

func (f *replayFlags) addTo(cmd *cobra.Command) *cobra.Command {
	f.addSetup(cmd)
	f.addWorkload(cmd)
	return addJSONFlag(cmd)
}

func (f *replayFlags) addSetup(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.configs, "config", nil, "a configuration directory or scheduler file, or \"recorded\" for the trace's own `PATH` (the default)")
	cmd.Flags().StringArrayVar(&f.nodes, "nodes", nil, "the cluster, as `COUNTxMEMORY:VCORES`[@LABEL],..., or \"recorded\" (the default)")
	cmd.Flags().Var(onePath{&f.slaPath}, "sla", "the SLA `file`")
	cmd.Flags().StringToStringVar(&f.moves, "move", nil, "where a configuration lacks a queue of the trace, use another: `OLD=NEW`")
}

func newReplayCommand() *cobra.Command {
	var f replayFlags
	var htmlPath string
	var lending []string
	cmd := f.addTo(&cobra.Command{
		Use:   "replay TRACE",
		Short: "Play a trace under one or more configurations, and compare them",
		Long: `Play a trace through the real scheduler on a virtual clock. It needs no cluster, and the same inputs always give
the same result. Repeat --config or --nodes to compare; one that is given once holds for all.`,
		Example: `  clew replay month.trace.gz --config /etc/hadoop/conf --config new/capacity-scheduler.xml --sla sla.yaml
  clew replay month.trace.gz --nodes 100x64g:16 --nodes 120x64g:16 --html report.html
  clew replay month.trace.gz --lending off,on`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkNotInput(htmlPath, slices.Concat(args, f.configs, []string{f.slaPath})); err != nil {
				return err
			}
			return readTrace(cmd, args[0], func(t trace.Trace) error {
				setups, options, err := f.load(cmd, t)
				if err != nil {
					return err
				}
				t, err = f.prepare(t, setups[0].Queues, &options)
				if err != nil {
					return err
				}
				setups, err = underModes(setups, lending)
				if err != nil {
					return err
				}
				c, err := runReplay(cmd, t, setups, options)
				if err != nil {
					return err
				}
				d := c.Document(zoneOf(t, options.SLAs))
				if htmlPath != "" {
					if err := conf.ReplaceFile(htmlPath, d.HTML(), 0o644); err != nil {
						return err
					}
				}
				err = showDocument(cmd, c, d)
				if err == nil && slices.ContainsFunc(c.Results, (*replay.Result).Unmeasured) {
					return fmt.Errorf("%w: export one from a cluster with clew's NodeManagers", replay.ErrUnmeasured)
				}
				return err
			})
		},
	})
	cmd.Flags().StringVar(&htmlPath, "html", "", "also write the report, with charts, to this `file`")
	cmd.Flags().StringSliceVar(&lending, "lending", nil,
		"play each configuration with lending `off,on`, or one of them (default as it says)")
	return cmd
}

// underModes returns each setup under each mode of lending, or with none as it is.
func underModes(setups []replay.Setup, names []string) (all []replay.Setup, err error) {
	if len(names) == 0 {
		return setups, nil
	}
	modes := map[string]scheduler.ReclaimMode{"off": scheduler.ReclaimOff, "on": scheduler.ReclaimOn}
	for _, name := range names {
		name = strings.ToLower(strings.TrimSpace(name))
		mode, known := modes[name]
		if !known {
			return nil, usageError("--lending is off, on, or off,on, and not %q", strings.Join(names, ","))
		}
		delete(modes, name)
		for _, setup := range setups {
			setup.Queues, err = replay.WithLending(setup.Queues, mode)
			if err != nil {
				return nil, err
			}
			if len(setups) == 1 {
				setup.Name = "lending " + name
			} else {
				setup.Name += ", lending " + name
			}
			all = append(all, setup)
		}
	}
	return all, nil
}

func showDocument(cmd *cobra.Command, value any, d *report.Document) error {
	return show(cmd, value, func(s *sheet) { listDocument(s, d) })
}

// zoneOf returns the zone that a report's times are in: the SLA file's, or else the cluster's, or else the reader's.
func zoneOf(t trace.Trace, file *sla.File) *time.Location {
	if file != nil {
		return file.Zone
	}
	zone, err := human.Zone(t.Zone)
	if err != nil {
		return human.LocalZone()
	}
	return zone
}

// loadSLAs reads a file that names no zone in the trace's, or failing that in UTC. This machine's plays no part,
// so that a replay gives the same result anywhere.
func loadSLAs(path string, t trace.Trace) (*sla.File, error) {
	file, err := sla.Load(path)
	if err != nil {
		return nil, err
	}
	zone, err := human.Zone(cmp.Or(t.Zone, "UTC"))
	if err != nil {
		return nil, fmt.Errorf("the trace's zone: %w", err)
	}
	return file.OrZone(zone)
}

func (f *replayFlags) load(cmd *cobra.Command, t trace.Trace) (setups []replay.Setup, options replay.Options, err error) {
	options = replay.Options{Moves: f.moves, Steps: replay.ChartSteps}
	if f.slaPath != "" {
		if options.SLAs, err = loadSLAs(f.slaPath, t); err != nil {
			return nil, options, err
		}
	}
	count := max(len(f.configs), len(f.nodes), 1)
	if min(len(f.configs), len(f.nodes)) > 1 && len(f.configs) != len(f.nodes) {
		return nil, options, usageError("give --nodes once, or once for each --config")
	}
	for i := range count {
		path, nodes := nth(f.configs, i), nth(f.nodes, i)
		setup := replay.Setup{Name: path}
		if setup.Queues, err = replayConfig(cmd, t, path); err != nil {
			return nil, options, err
		}
		if setup.Queues, err = withPlannedKeys(cmd, setup.Queues, path); err != nil {
			return nil, options, err
		}
		if nodes != recordedConfig {
			if setup.Nodes, err = review.ParseNodes(nodes, setup.Queues.Scheduler.Types); err != nil {
				return nil, options, usageError("--%v", err)
			}
		}
		if len(f.nodes) > 1 {
			setup.Name += " on " + nodes
		}
		if slices.ContainsFunc(setups, func(other replay.Setup) bool { return other.Name == setup.Name }) {
			setup.Name += fmt.Sprintf(" (%d)", i+1)
		}
		setups = append(setups, setup)
	}
	return setups, options, nil
}

func nth(values []string, i int) string {
	if len(values) == 0 {
		return recordedConfig
	}
	return values[min(i, len(values)-1)]
}

// replayConfig reads a lone scheduler file with the site files of --conf or, failing that, with those in the trace.
func replayConfig(cmd *cobra.Command, t trace.Trace, path string) (*queueconf.Result, error) {
	if t.Config == nil && path == recordedConfig {
		return nil, usageError("the trace holds no configuration: give one with --config")
	}
	if t.Config == nil || path != recordedConfig && conf.Dir(confFlag(cmd)) != "" {
		return loadQueues(cmd, path)
	}
	recorded, err := t.Config.Load()
	if err == nil && path != recordedConfig {
		_, recorded, err = queueconf.LoadPath(recorded.Site, path)
	}
	return recorded, err
}

func runReplay(cmd *cobra.Command, t trace.Trace, setups []replay.Setup, options replay.Options) (*replay.Comparison, error) {
	bar := newProgress(cmd, "replaying", t.ToMs-t.FromMs)
	defer func() { _ = bar.Finish() }()
	options.Progress = func(atMs int64) { _ = bar.Set64(min(max(atMs-t.FromMs, 0), max(t.ToMs-t.FromMs-1, 0))) }
	options.Check = true
	c, err := replay.Run(cmd.Context(), t, setups, options)
	if err != nil {
		return nil, withReplayHint(err)
	}
	return c, c.CheckSLAs(options.SLAs)
}

func withReplayHint(err error) error {
	switch {
	case errors.Is(err, replay.ErrNoNodes):
		return usageError("%v: give them with --nodes, such as --nodes %s", err, review.AssumedNodes)
	case errors.Is(err, replay.ErrNoQueue):
		return fmt.Errorf("%w; say where they go with --move OLD=NEW", err)
	}
	return err
}

// replayRecentPeak shows what a change would have done to the busiest hours of the last week.
// A replay that cannot be made is no reason to refuse the change, so it is only reported.
func replayRecentPeak(cmd *cobra.Command, c *webclient.Client, old, next *queueconf.Result, slaPath string) error {
	const peakMs = 3 * human.HourMs
	query := url.Values{"fromMs": {strconv.FormatInt(time.Now().UnixMilli()-7*human.DayMs, 10)}, "peakMs": {strconv.Itoa(peakMs)}}
	options := replay.Options{Steps: replay.ChartSteps}
	err := fetchTrace(cmd.Context(), c, query, func(t trace.Trace) error {
		if t.Damaged {
			notify(cmd, "the recent peak may lack applications: history files are damaged or missing")
		}
		if slaPath != "" {
			options.SLAs, _ = loadSLAs(slaPath, t) // the ResourceManager has checked it
		}
		t, err := new(workloadFlags).prepare(t, old, &options)
		if err != nil {
			return err
		}
		comparison, err := runReplay(cmd, t, []replay.Setup{{Name: "now", Queues: old}, {Name: "changed", Queues: next}}, options)
		if err != nil {
			return err
		} else if comparison.Results[0].All.Apps == 0 {
			return errors.New("history has no applications yet")
		}
		zone := zoneOf(t, options.SLAs)
		d := comparison.Document(zone)
		d.Title = fmt.Sprintf("Replay of the recent peak, %s to %s (%s)", human.Time(t.FromMs, zone), human.Time(t.ToMs, zone), zone)
		return show(cmd, nil, func(s *sheet) { s.row(); listDocument(s, d); s.row() })
	})
	if err != nil && cmd.Context().Err() == nil {
		notify(cmd, "the recent peak was not replayed: "+err.Error())
	}
	return cmd.Context().Err()
}
