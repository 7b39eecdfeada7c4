package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/cli/webclient"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/versions"
	"github.com/clew-project/clew/internal/web"
)

const configURL = "/clew/v1/config"

// isVersion reports whether an argument is a number, and not the name of a file.
func isVersion(arg string) bool {
	_, notNumber := strconv.ParseUint(arg, 10, 31)
	_, missing := os.Stat(arg)
	return notNumber == nil && missing != nil
}

// versionURL returns the address of the version that the one argument names, if there is one.
func versionURL(args []string, fallback string) string {
	return configURL + "/" + url.PathEscape(cmp.Or(append(args, fallback)...))
}

// changeFlags are those of apply and rollback.
type changeFlags struct {
	request versions.Request
	watch   time.Duration
	slaFile string
	limits  versions.Limits
}

func (f *changeFlags) addTo(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.BoolVar(&f.request.DryRun, "dry-run", false, "show the effect, and change nothing")
	flags.StringVar(&f.request.Note, "note", "", "why, for the history")
	flags.IntVar(&f.request.Base, "base", 0, "refuse unless this `version` is in force")
	return addJSONFlag(cmd)
}

func (f *changeFlags) addWatchTo(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.DurationVar(&f.watch, "watch", 0, "roll back if a condition breaks or an SLA is missed within this time")
	flags.Var(onePath{&f.slaFile}, "sla", "SLA `file` for the watch")
	flags.StringArrayVar(&f.limits.GuaranteeWait, "max-guarantee-wait", nil, "longest that a queue may wait for its guarantee, as `[QUEUE=]TIME`")
	flags.StringArrayVar(&f.limits.MasterWait, "max-am-wait", nil, "longest that an application may wait for its AM's container, as `[QUEUE=]TIME`")
	flags.StringArrayVar(&f.limits.Pending, "max-pending", nil, "most memory that may be pending, as `[QUEUE=]SIZE`")
	flags.StringArrayVar(&f.limits.Slowdown, "max-slowdown", nil,
		"how many times as long as its own earlier runs a job may take, as `[QUEUE=]FACTOR`")
	flags.DurationVar(&f.limits.PendingFor, "pending-for", versions.DefaultPendingFor,
		"how long pending memory may stay above --max-pending")
	return cmd
}

func (f *changeFlags) readWatch() error {
	conditions, err := f.limits.Conditions()
	if err != nil {
		return usageError("--%v", err)
	}
	watch := &versions.Watch{DurationMs: f.watch.Milliseconds(), Conditions: conditions}
	switch stated := f.slaFile != "" || watch.Conditions != nil; {
	case f.watch == 0 && !stated:
		return nil
	case f.watch <= 0 || !stated:
		return usageError("--watch TIME goes with at least one of --sla, --max-slowdown, --max-guarantee-wait, --max-am-wait and --max-pending")
	case f.slaFile != "":
		watch.SLA, err = conf.ReadFile(f.slaFile)
	}
	f.request.Watch = watch
	return err
}

func newApplyCommand() *cobra.Command {
	var flags changeFlags
	return flags.addWatchTo(flags.addTo(&cobra.Command{
		Use:   "apply PATH",
		Short: "Put a queue configuration in force, as a new version",
		Long: `Show what a scheduler file would change, then put it in force in one step. With a directory, the scheduler's
keys in its site files go along, and with a plan's file, those that the plan depends on.
It is refused if someone else changes the configuration meanwhile. A queue that
is removed while it has applications is stopped, and goes when they have ended.

With --watch the ResourceManager goes back to the version before by itself if a condition breaks.`,
		Example: `  clew config apply capacity-scheduler.xml --dry-run
  clew config apply capacity-scheduler.xml --note "more for etl" --watch 2h --sla sla.yaml --max-slowdown 2`,
		Args: cobra.ExactArgs(1),
		RunE: withWeb(func(cmd *cobra.Command, c *webclient.Client, args []string) error {
			if err := flags.readWatch(); err != nil {
				return err
			}
			var current versions.Detail
			if err := c.Get(cmd.Context(), versionURL(nil, "current"), nil, &current); err != nil {
				return err
			}
			flags.request.Base = cmp.Or(flags.request.Base, current.Number)
			old, next, err := readChange(cmd, args[0], current, &flags.request)
			if err != nil {
				return err
			}
			if err := checkPlan(cmd, old, next, flags.request); err != nil {
				return err
			}
			return change(cmd, c, configURL, flags.request, func() error { return replayRecentPeak(cmd, c, old, next, flags.slaFile) })
		}),
	}))
}

// readChange fills in the request's content, and returns both configurations as this machine reads them.
func readChange(cmd *cobra.Command, path string, current versions.Detail, request *versions.Request) (old, next *queueconf.Result, err error) {
	site, err := loadConf(cmd)
	if err != nil {
		return nil, nil, err
	}
	site.Set(queueconf.ClassKey, current.Scheduler)
	if path, err = filepath.Abs(path); err != nil {
		return nil, nil, err
	}
	if _, next, err = queueconf.LoadPath(current.Content.Over(site), path); err != nil {
		return nil, nil, err
	}
	if next, err = withPlannedKeys(cmd, next, path); err != nil {
		return nil, nil, err
	}
	switch request.Content = versions.ContentOf(next); {
	case next.Files.Main == "" && current.Content.Files.Main != "":
		return nil, nil, fmt.Errorf("%s has no scheduler file, and the cluster has one: give a directory that has both "+
			"it and the site files, as clew config show -o DIR writes", path)
	case next.Files.Main == "" && len(request.Content.Site) == 0:
		return nil, nil, fmt.Errorf("%s has no scheduler file, and none of the scheduler's keys", path)
	case next.Scheduler.Policy.String() != current.Scheduler:
		return nil, nil, fmt.Errorf("%s is for the %s scheduler and the cluster runs %s: changing that takes a restart", path, next.Scheduler.Policy, current.Scheduler)
	}
	old, err = current.Content.Parse(site)
	return old, next, err
}

// change shows a dry run and whatever else review prints, and then makes the change against the same version.
func change(cmd *cobra.Command, c *webclient.Client, address string, request versions.Request, review func() error) error {
	asJSON, _ := cmd.Flags().GetBool("json")
	trial, outcome := request, versions.Outcome{}
	trial.DryRun = true
	if err := c.Call(cmd.Context(), http.MethodPost, address, nil, trial, &outcome); err != nil {
		return err
	}
	warned := len(outcome.Warnings)
	if !asJSON {
		if err := errors.Join(show(cmd, nil, func(s *sheet) { listEffects(s, outcome) }), review()); err != nil {
			return err
		}
	}
	if request.Base = outcome.Base; !request.DryRun {
		if err := c.Call(cmd.Context(), http.MethodPost, address, nil, request, &outcome); err != nil {
			return err
		}
	}
	return show(cmd, outcome, func(s *sheet) {
		listProblems(s, outcome.Warnings[min(warned, len(outcome.Warnings)):])
		s.row(conclusion(request, outcome))
	})
}

func listEffects(s *sheet, outcome versions.Outcome) {
	listChanges(s, outcome.Changes)
	s.row()
	for _, path := range outcome.Draining {
		s.row(path + " has applications: it is stopped, and stays until they have ended.")
	}
	listProblems(s, outcome.Warnings)
}

func conclusion(request versions.Request, outcome versions.Outcome) string {
	switch {
	case request.DryRun:
		return fmt.Sprintf("Nothing was changed. To make just this change later, add --base %d.", outcome.Base)
	case outcome.Version == outcome.Base:
		return fmt.Sprintf("Version %d stays in force: it has the same content.", outcome.Base)
	case request.Watch != nil:
		return fmt.Sprintf("Version %d is in force, and is watched for %s. `clew config history` shows how that goes.",
			outcome.Version, human.ExactDuration(request.Watch.DurationMs))
	}
	return fmt.Sprintf("Version %d is in force. `clew config rollback %d` goes back.", outcome.Version, outcome.Base)
}

func newRollbackCommand() *cobra.Command {
	var flags changeFlags
	return flags.addTo(&cobra.Command{
		Use:     "rollback [VERSION]",
		Short:   "Put an earlier version back in force",
		Long:    "Put the content of an earlier version in force, as a new version. The default is the one before the newest.",
		Example: "  clew config rollback\n  clew config rollback 7 --dry-run",
		Args:    cobra.MaximumNArgs(1),
		RunE: withWeb(func(cmd *cobra.Command, c *webclient.Client, args []string) error {
			return change(cmd, c, versionURL(args, "previous")+"/rollback", flags.request, func() error { return nil })
		}),
	})
}

func newHistoryCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:     "history",
		Short:   "List the versions of the queue configuration, and say which is in force",
		Example: "  clew config history",
		Args:    cobra.NoArgs,
		RunE: withWeb(func(cmd *cobra.Command, c *webclient.Client, _ []string) error {
			var status versions.Status
			if err := c.Get(cmd.Context(), configURL, nil, &status); err != nil {
				return err
			}
			return show(cmd, status, func(s *sheet) { listVersions(s, status) })
		}),
	})
}

func listVersions(s *sheet, status versions.Status) {
	s.row("VERSION", "TIME", "AUTHOR", "ROUTE", "WATCH", "NOTE")
	for _, v := range status.Versions {
		watch, _, _ := strings.Cut(watchState(v.Watch), ":")
		s.row(v.Number, formatTime(time.UnixMilli(v.TimeMs)), v.Author, v.Route, watch, v.Note)
	}
	s.row()
	s.field("Now:", status.Disk.Message)
	s.field("Draining:", strings.Join(status.Draining, ", "))
	if !status.Durable {
		s.field("Warning:", "the versions are not being stored, so a restart may go back to the files")
	}
}

func watchState(w *versions.Watch) string {
	if w == nil {
		return ""
	}
	return cmp.Or(w.Outcome, formatDuration(time.Until(time.UnixMilli(w.EndMs())))+" left")
}

func newShowCommand() *cobra.Command {
	var dir string
	cmd := addJSONFlag(&cobra.Command{
		Use:     "show [VERSION]",
		Short:   "Print the scheduler file of a version",
		Long:    "Print a version's scheduler file, byte for byte, and on stderr what else is known of it. The default is the version in force.",
		Example: "  clew config show > capacity-scheduler.xml\n  clew config show -o current\n  clew config show 7 --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: withWeb(func(cmd *cobra.Command, c *webclient.Client, args []string) error {
			var detail versions.Detail
			if err := c.Get(cmd.Context(), versionURL(args, "current"), nil, &detail); err != nil {
				return err
			}
			if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
				return show(cmd, detail, nil)
			}
			notify(cmd, describeVersion(detail))
			if dir != "" {
				return writeVersion(cmd, detail, dir)
			}
			_, err := cmd.OutOrStdout().Write(detail.Content.Text())
			return err
		}),
	})
	cmd.Flags().StringVarP(&dir, "output", "o", "", "write the file, and the scheduler's site keys, into this `directory`")
	cmd.MarkFlagsMutuallyExclusive("output", "json")
	return cmd
}

func describeVersion(d versions.Detail) string {
	text := fmt.Sprintf("version %d, by %s at %s (%s) %s", d.Number, d.Author, formatTime(time.UnixMilli(d.TimeMs)), d.Route, d.Note)
	if w := d.Watch; w != nil {
		for _, condition := range w.Conditions {
			text += "\n  condition: " + condition.String()
		}
		text += fmt.Sprintf("\n  watch: %s\n  worst seen: guarantee-wait %s, am-wait %s, pending %s", watchState(w),
			formatMs(w.Worst.GuaranteeWaitMs), formatMs(w.Worst.MasterWaitMs), formatMemory(w.Worst.PendingMB))
	}
	for line := range strings.Lines(string(d.Content.SiteText())) {
		text += "\n  site key: " + strings.TrimSpace(line)
	}
	if others := len(d.Content.Files.Content) - 1; others > 0 {
		text += "\n  it refers to " + human.Plural(others, "other file") + ", which --json includes"
	} else if others < 0 {
		text += "\n  it has no scheduler file"
	}
	return text
}

func diffVersions(cmd *cobra.Command, c *webclient.Client, args []string) error {
	var diff web.VersionDiff
	if err := c.Get(cmd.Context(), versionURL(args[1:], "")+"/diff", url.Values{"from": args[:1]}, &diff); err != nil {
		return err
	}
	return show(cmd, diff.Changes, func(s *sheet) { listChanges(s, diff.Changes) })
}
