package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/cli/webclient"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/observe/hadooprm"
	"github.com/clew-project/clew/internal/queues/review"
	"github.com/clew-project/clew/internal/record/trace"
)

func newTraceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace",
		Short: "Make a trace of a workload, to replay or plan from",
		Long:  "A trace says what applications asked for and how long their work took. It holds no commands and no environment.",
		Example: `  clew trace export --from 28d -o month.trace.gz
  clew trace import jobs.csv -o jobs.trace`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newExportCommand(), newRecordCommand(), newImportCommand(), newMergeCommand())
	return cmd
}

func addTraceOutput(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringP("output", "o", "", "the trace `file` to write; compressed if it ends in .gz, and - for standard output")
	_ = cmd.MarkFlagRequired("output")
	return cmd
}

func writeTrace(cmd *cobra.Command, t trace.Trace) (err error) {
	var apps int
	path := cmd.Flag("output").Value.String()
	if path == "-" {
		apps, err = trace.Write(cmd.OutOrStdout(), t)
	} else {
		apps, err = trace.WriteFile(path, t)
	}
	if err != nil {
		return err
	}
	for _, note := range t.Notes {
		notify(cmd, note)
	}
	notify(cmd, fmt.Sprintf("wrote %s, from a period of %s", human.Plural(apps, "application"), human.Duration(t.ToMs-t.FromMs)))
	return nil
}

// readTrace gives use the trace in a file, or with - on standard input.
func readTrace(cmd *cobra.Command, path string, use func(trace.Trace) error) error {
	in := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		in = file
	}
	t, err := trace.Read(path, in)
	if err != nil {
		return err
	}
	return use(t)
}

// fetchTrace gives use a trace from the ResourceManager's history.
func fetchTrace(ctx context.Context, c *webclient.Client, query url.Values, use func(trace.Trace) error) error {
	body, err := c.Open(ctx, http.MethodGet, "/clew/v1/trace", query, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	t, err := trace.Read("the ResourceManager's trace", body)
	if err != nil {
		return err
	}
	return use(t)
}

func newExportCommand() *cobra.Command {
	var anonymize bool
	var configDir string
	cmd := addTraceOutput(addPeriodFlags(&cobra.Command{
		Use:   "export -o FILE",
		Short: "Export a period of the ResourceManager's history",
		Long: `Write the applications of a period, the nodes, and the scheduler's present configuration. This takes an
administrator's rights. With --anonymize, users, groups, applications, tags, hosts and racks get pseudonyms, in
the configuration too, so that a replay gives the same result.`,
		Example: `  clew trace export --from 28d -o month.trace.gz
  clew trace export --anonymize -o shared.trace.gz --config-dir shared-conf`,
		Args: cobra.NoArgs,
		RunE: withWeb(func(cmd *cobra.Command, c *webclient.Client, _ []string) error {
			query, err := periodQuery(cmd)
			if err != nil {
				return err
			}
			write := func(t trace.Trace) error {
				if configDir != "" {
					if err := t.Config.WriteDir(configDir); err != nil {
						return err
					}
				}
				err := writeTrace(cmd, t)
				if err == nil && t.Damaged {
					return errHistoryDamaged
				}
				return err
			}
			if anonymize {
				return fetchTrace(cmd.Context(), c, query, func(t trace.Trace) error { return anonymized(t, write) })
			}
			return fetchTrace(cmd.Context(), c, query, write)
		}),
	}, "35d"))
	cmd.Flags().BoolVar(&anonymize, "anonymize", false, "replace names with pseudonyms")
	cmd.Flags().StringVar(&configDir, "config-dir", "", "also write the trace's copy of the configuration into this `directory`")
	return cmd
}

// anonymized keeps the trace in a nameless file meanwhile, since it has to be read twice.
func anonymized(t trace.Trace, use func(trace.Trace) error) error {
	spool, err := os.CreateTemp("", "clew-trace-")
	if err != nil {
		return err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return err
	}
	if _, err := trace.Write(spool, t); err != nil {
		return err
	}
	t, err = trace.Anonymize(func() (trace.Trace, error) { return trace.Read("the trace", io.NewSectionReader(spool, 0, 1<<62)) })
	if err != nil {
		return err
	}
	return use(t)
}

func newRecordCommand() *cobra.Command {
	var poller trace.Poller
	var length time.Duration
	cmd := addTraceOutput(&cobra.Command{
		Use:   "record --rm URL -o FILE",
		Short: "Record a trace by polling a Hadoop ResourceManager",
		Long: "Poll the REST API of a stock Hadoop ResourceManager until --for has passed or Ctrl-C is pressed. The file is\n" +
			"brought up to date every five minutes. If it holds an earlier recording, that is continued.\n\n" + strings.Join(trace.PollingMisses, "\n"),
		Example: `  clew trace record --rm http://rm1:8088 --for 336h -o fortnight.trace.gz`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			site, err := loadConf(cmd)
			if err != nil {
				return err
			}
			c, err := pollingClient(cmd, site)
			if err != nil {
				return err
			}
			defer c.Close()
			if poller.Every < 100*time.Millisecond {
				return usageError("--every must be at least 100ms")
			}
			ctx, path := cmd.Context(), cmd.Flag("output").Value.String()
			if _, err := human.Zone(poller.Zone); err != nil {
				return usageError("--zone: %v", err)
			}
			if err := continueRecording(cmd, &poller, path); err != nil {
				return err
			}
			if length > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, length)
				defer cancel()
			}
			poller.Get, poller.Warn = c.Get, func(err error) { notify(cmd, err.Error()) }
			poller.Lacks = (&hadooprm.ListChecker{Client: c, Site: site}).Lacks
			t, err := poller.Record(ctx, func(t trace.Trace) (err error) {
				if path != "-" {
					_, err = trace.WriteFile(path, t)
				}
				return err
			})
			if err != nil {
				return err
			}
			return cmp.Or(writeTrace(cmd, t), poller.Incomplete())
		},
	})
	cmd.Flags().StringVar(&poller.Zone, "zone", human.LocalZone().String(), "the cluster's time `zone`")
	cmd.Flags().StringSlice("rm", nil, "the `URL` of the ResourceManager's web port; repeat it for a standby")
	cmd.Flags().DurationVar(&poller.Every, "every", 5*time.Second, "time between polls")
	cmd.Flags().DurationVar(&length, "for", 0, "how long to record (default until Ctrl-C)")
	_ = cmd.MarkFlagRequired("rm")
	return cmd
}

// continueRecording has the poller add to what the output file holds, and refuses a file that holds anything else.
func continueRecording(cmd *cobra.Command, poller *trace.Poller, path string) error {
	info, err := os.Stat(path)
	if path == "-" || errors.Is(err, os.ErrNotExist) || err == nil && (info.Size() == 0 || !info.Mode().IsRegular()) {
		return nil
	}
	if err := readTrace(cmd, path, poller.Continue); err != nil {
		return fmt.Errorf("%s is left as it is, since the recording cannot be added to it: %w", path, err)
	}
	notify(cmd, "continuing the recording in "+path)
	return nil
}

func newMergeCommand() *cobra.Command {
	return addTraceOutput(&cobra.Command{
		Use:   "merge TRACE... -o FILE",
		Short: "Join traces into one",
		Long: `Join traces of several periods, or of several workloads in one period. An application that two of them have is
taken once, and so is a node. The configuration is that of the trace which ends last.`,
		Example: `  clew trace merge january.trace.gz february.trace.gz -o winter.trace.gz`,
		Args:    cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var merger trace.Merger
			for _, path := range args {
				if err := readTrace(cmd, path, merger.Add); err != nil {
					return err
				}
			}
			return writeTrace(cmd, merger.Trace())
		},
	})
}

// pollingClient calls the addresses of --rm, with the site's means of authentication.
func pollingClient(cmd *cobra.Command, site *conf.Config) (*hadooprm.Client, error) {
	urls, _ := cmd.Flags().GetStringSlice("rm")
	if _, _, err := hadooprm.Addresses(site, urls); err != nil {
		return nil, usageError("--rm: %v", err)
	}
	return hadooprm.NewClient(site, urls)
}

type importFlags struct {
	trace.Import
	zone, dates, decimal, start, master, nodes string
	masterStart, poll                          time.Duration
}

func newImportCommand() *cobra.Command {
	var f importFlags
	cmd := addTraceOutput(&cobra.Command{
		Use:   "import FILE... -o TRACE",
		Short: "Make a trace from a ResourceManager's reply, Spark's event logs, CSV, SWF, SLS or Rumen",
		Long: `Read jobs from saved replies of /ws/v1/cluster/apps (and nodes from /ws/v1/cluster/nodes), from Spark's event logs or
a directory of them, from CSV, from the Standard Workload Format, or from the JSON of Hadoop's Scheduler Load Simulator
or of Rumen. A CSV file has a row for each job. Its fields are
` + strings.Join(trace.CSVFields, ", ") + `.
It needs submit, and duration or end. Bare numbers are seconds and MB.`,
		Example: `  clew trace import apps.json nodes.json -o first.trace
  clew trace import spark-history/ --nodes 20x64g:16 -o spark.trace
  clew trace import jobs.csv --header submit,end,queue --skip-bad-rows -o jobs.trace
  clew trace import team-*.csv --map submit=start,duration=elapsed:ms --set queue={file},memory=4g -o jobs.trace`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkNotInput(cmd.Flag("output").Value.String(), args); err != nil {
				return err
			}
			if err := f.resolve(); err != nil {
				return usageError("%v", err)
			}
			if cmd.Flags().Changed("zone") {
				f.Zone = f.Calendar.Zone.String()
			}
			t, err := f.Files(args...)
			if err != nil {
				return err
			}
			return writeTrace(cmd, t)
		},
	})
	flags := cmd.Flags()
	flags.StringToStringVar(&f.Columns, "map", nil, "read a `field=HEADER[:UNIT]` from a column of another name")
	flags.StringToStringVar(&f.Values, "set", nil, "give every job this `field=VALUE`; {file} is the file's name")
	flags.StringSliceVar(&f.Header, "header", nil, "the `names` of the columns of a file with no header; leave one empty to ignore it")
	flags.BoolVar(&f.SkipBadRows, "skip-bad-rows", false, "leave out the rows that cannot be read, and count them")
	flags.StringVar(&f.zone, "zone", "UTC", "the cluster's time `zone`, and that of times that have no offset")
	flags.StringVar(&f.dates, "dates", "", "`dmy|mdy`, for dates such as 01/02/2026")
	flags.StringVar(&f.decimal, "decimal", "", "`point|comma`, for numbers such as 1,234")
	flags.StringVar(&f.start, "start", "", "the `time` that submit times in seconds count from (default 1970-01-01 UTC)")
	flags.StringVar(&f.master, "am", "1g:1", "`MEMORY:VCORES` of an ApplicationMaster that the file does not describe, or none")
	flags.DurationVar(&f.masterStart, "am-start", 3*time.Second, "time from an ApplicationMaster's grant to its registration")
	flags.DurationVar(&f.poll, "poll", time.Second, "time between an ApplicationMaster's calls")
	flags.StringVar(&f.nodes, "nodes", "", "put these nodes in the trace, as `COUNTxMEMORY:VCORES`,...")
	return cmd
}

func (f *importFlags) resolve() (err error) {
	var known [2]bool
	f.Calendar.Order, known[0] = map[string]human.DateOrder{"": human.AnyOrder, "dmy": human.DayFirst, "mdy": human.MonthFirst}[strings.ToLower(f.dates)]
	f.Decimal, known[1] = map[string]human.Decimal{"": human.LikelyPoint, "point": human.Point, "comma": human.Comma}[strings.ToLower(f.decimal)]
	if known != [2]bool{true, true} {
		return errors.New("--dates is dmy or mdy, and --decimal is point or comma")
	}
	if f.Calendar.Zone, err = human.Zone(f.zone); err != nil {
		return fmt.Errorf("--zone: %w", err)
	}
	if f.start != "" {
		start, err := f.Calendar.Time(f.start)
		if f.StartMs = start.UnixMilli(); err != nil {
			return fmt.Errorf("--start: %w", err)
		}
	}
	if f.Master.StartMs, f.PollMs = f.masterStart.Milliseconds(), f.poll.Milliseconds(); f.master != "none" {
		one, err := review.ParseNodes("1x"+f.master, trace.ImportTypes())
		if err != nil {
			return fmt.Errorf("--am is a size such as 2g:1, or none, not %q", f.master)
		}
		f.Master.Size = trace.SizeOf(one[0].Size, trace.ImportTypes())
	}
	if f.nodes != "" {
		f.Nodes, err = review.ParseNodes(f.nodes, trace.ImportTypes())
	}
	return err
}
