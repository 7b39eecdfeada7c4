package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/auth/acl"
	"github.com/clew-project/clew/internal/auth/users"
	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/why"
	"github.com/clew-project/clew/internal/daemon"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/queues/review"
)

func newConfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Check, compare, apply and roll back queue configurations",
		Long: `check, diff and place need no cluster. A PATH is a configuration directory, or one scheduler file, which
is read with the site files of --conf.`,
		Example: `  clew config check capacity-scheduler.xml
  clew config apply capacity-scheduler.xml --watch 2h --max-am-wait 5m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newCheckCommand(), newDiffCommand(), newPlaceCommand(),
		newApplyCommand(), newHistoryCommand(), newShowCommand(), newRollbackCommand())
	return cmd
}

// loadQueues reads a configuration directory or a scheduler file.
func loadQueues(cmd *cobra.Command, path string) (*queueconf.Result, error) {
	site, err := loadConf(cmd)
	if err != nil {
		return nil, err
	}
	_, result, err := queueconf.LoadPath(site, path)
	return result, err
}

func addNodesFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String("nodes", "", "the cluster, as `COUNTxMEMORY:VCORES`[@LABEL],... (default "+review.AssumedNodes+" in each partition)")
	return cmd
}

// nodesFlag returns the value of --nodes or else, with a word on it, an assumed cluster.
func nodesFlag(cmd *cobra.Command, first, second *queueconf.Result) ([]review.NodeGroup, error) {
	text := cmd.Flag("nodes").Value.String()
	if text == "" {
		notify(cmd, "amounts are for an assumed cluster of "+review.AssumedNodes+"; give yours with --nodes")
		return review.Assume(first.Scheduler, second.Scheduler), nil
	}
	nodes, err := review.ParseNodes(text, second.Scheduler.Types)
	if err != nil {
		return nil, usageError("--%v", err)
	}
	return nodes, nil
}

func newCheckCommand() *cobra.Command {
	return addNodesFlag(addJSONFlag(&cobra.Command{
		Use:   "check [PATH]",
		Short: "Report every error and likely mistake in a configuration",
		Long: `Validate a configuration directory or one file as a start or a refresh would, and warn of what is likely a
mistake. The exit code is 1 only if there is an error. PATH defaults to the directory of --conf.`,
		Example: `  clew config check /etc/hadoop/conf --nodes 40x128g:32
  clew config check fair-scheduler.xml --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := pathArgument(cmd, args)
			if err != nil {
				return err
			}
			problems, windows, err := checkPath(cmd, path)
			if err != nil {
				return err
			}
			faults := len(problems) - len(problems.Warnings())
			reply := map[string]any{"valid": faults == 0, "problems": problems}
			if windows != nil {
				reply["windows"] = windows
			}
			err = show(cmd, reply, func(s *sheet) {
				listProblems(s, problems)
				listWindows(s, windows)
				s.row(path + ": " + countProblems(problems))
			})
			if err == nil && faults > 0 {
				return &exitError{code: exitFailure}
			}
			return err
		},
	}))
}

func pathArgument(cmd *cobra.Command, args []string) (string, error) {
	if path := cmp.Or(append(args, conf.Dir(confFlag(cmd)))...); path != "" {
		return path, nil
	}
	return "", usageError("name a configuration directory or a scheduler file")
}

// checkPath returns the errors first, and each kind in the order of the files.
func checkPath(cmd *cobra.Command, path string) (problems conf.Problems, windows *why.Windows, err error) {
	around, err := loadConf(cmd)
	if err != nil && path != conf.Dir(confFlag(cmd)) {
		return nil, nil, err
	}
	problems = conf.Problems{}
	site, result, err := queueconf.LoadPath(around, path)
	if invalid, ok := errors.AsType[*queueconf.Invalid](err); ok {
		problems = append(problems, invalid.Problems...)
	} else if err != nil {
		return nil, nil, err
	} else {
		nodes, err := nodesFlag(cmd, result, result)
		if err != nil {
			return nil, nil, err
		}
		windows = why.WindowsAt(result.Scheduler, time.Now().UnixMilli())
		problems = slices.Concat(problems, result.Warnings, review.Advise(result, nodes))
	}
	// A lone scheduler file, which sets the class itself, is not to blame for what is wrong in --conf.
	if site != nil && (site.Origin(queueconf.ClassKey).File != "" || !site.Has(queueconf.ClassKey)) {
		problems = append(problems, review.CheckSite(site, daemon.SiteReaders...)...)
	}
	return problems.Sorted(), windows, nil
}

func kindOf(p conf.Problem) string {
	switch {
	case p.Note:
		return "note"
	case p.Warning:
		return "warning"
	}
	return "error"
}

func listProblems(s *sheet, problems conf.Problems) {
	for _, p := range problems {
		s.row(kindOf(p) + ": " + p.Error())
	}
}

func countProblems(problems conf.Problems) string {
	counts := map[string]int{}
	for _, p := range problems {
		counts[kindOf(p)]++
	}
	text := human.Plural(counts["error"], "error") + ", " + human.Plural(counts["warning"], "warning")
	if counts["note"] > 0 {
		text += ", " + human.Plural(counts["note"], "note")
	}
	return text
}

func newDiffCommand() *cobra.Command {
	return addNodesFlag(addJSONFlag(&cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show how each queue's effective guarantees and limits would change",
		Long: `Compare two configurations by their effect, inherited effects included. OLD and NEW are both paths, or both
numbers of versions that the ResourceManager keeps.`,
		Example: `  clew config diff /etc/hadoop/conf capacity-scheduler.xml --nodes 40x128g:32
  clew config diff 7 9`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if isVersion(args[0]) && isVersion(args[1]) {
				return withWeb(diffVersions)(cmd, args)
			}
			old, oldErr := loadQueues(cmd, args[0])
			next, err := loadQueues(cmd, args[1])
			if err := errors.Join(oldErr, err); err != nil {
				return err
			}
			nodes, err := nodesFlag(cmd, old, next)
			if err != nil {
				return err
			}
			changes := review.Diff(old, next, nodes)
			return show(cmd, changes, func(s *sheet) { listChanges(s, changes) })
		},
	}))
}

func listChanges(s *sheet, changes []review.Change) {
	if len(changes) == 0 {
		s.row("No guarantee, limit or rule changes.")
		return
	}
	s.row("QUEUE", "FIGURE", "OLD", "NEW")
	for _, change := range changes {
		s.row(cmp.Or(change.Queue, "(cluster)"), change.Figure, change.Old, change.New)
	}
}

func newPlaceCommand() *cobra.Command {
	var submission placement.Submission
	var priority int32
	cmd := addJSONFlag(&cobra.Command{
		Use:   "place [PATH] --user USER",
		Short: "Show where a submission would land, rule by rule",
		Long: `Run the placement rules and ACLs for a submission, on the configured queues. The user's groups come from this
machine unless --groups gives them. The exit code is 1 if the submission would be refused.`,
		Example: `  clew config place --user ann --queue etl
  clew config place fair-scheduler.xml --user hive --tag userid=ann`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("priority") {
				submission.Priority = &priority
			}
			return place(cmd, args, submission)
		},
	})
	flags := cmd.Flags()
	flags.StringVar(&submission.User.Name, "user", "", "who submits")
	flags.StringSliceVar(&submission.User.Groups, "groups", nil, "the user's groups, the primary one first")
	flags.StringVar(&submission.Queue, "queue", "", "the queue that the submission names")
	flags.StringVar(&submission.Name, "name", "", "the application's name")
	flags.StringArrayVar(&submission.Tags, "tag", nil, "a tag of the application (repeatable)")
	flags.Int32Var(&priority, "priority", 0, "the priority asked for")
	_ = cmd.MarkFlagRequired("user")
	return cmd
}

type placed struct {
	placement.Decision
	Groups  []string         `json:"groups"`
	Steps   []placement.Step `json:"steps"`
	Refusal string           `json:"refusal,omitempty"`
}

func place(cmd *cobra.Command, args []string, submission placement.Submission) error {
	path, err := pathArgument(cmd, args)
	if err != nil {
		return err
	}
	result, err := loadQueues(cmd, path)
	if err == nil {
		err = lookUpUsers(result, &submission)
	}
	if err != nil {
		return err
	}
	decision, steps, denial := result.Placement.Trace(placement.Configured(result.Scheduler.Root), submission)
	if denial == nil && isStopped(result, decision.Queue) {
		denial = fmt.Errorf("queue %s is stopped", decision.Queue)
	}
	outcome := placed{Decision: decision, Groups: submission.User.Groups, Steps: steps}
	if denial != nil {
		outcome.Refusal = denial.Error()
	}
	if err := show(cmd, outcome, func(s *sheet) { listSteps(s, outcome) }); err != nil || denial == nil {
		return err
	}
	return &exitError{code: exitFailure}
}

func lookUpUsers(result *queueconf.Result, submission *placement.Submission) (err error) {
	r := result.Site.Reader()
	directory := users.New(r)
	if submission.User.Groups == nil {
		submission.User, err = directory.User(submission.User.Name, result.Placement.Netgroups...)
	}
	if r.Bool("yarn.resourcemanager.application-tag-based-placement.force-lowercase", true) {
		for i, tag := range submission.Tags {
			submission.Tags[i] = strings.ToLower(tag)
		}
	}
	if name := result.Placement.TaggedUser(submission.User.Name, submission.Tags); name != "" && err == nil {
		submission.Tagged = &acl.User{}
		*submission.Tagged, err = directory.User(name, result.Placement.Netgroups...)
	}
	return errors.Join(err, r.Err())
}

func isStopped(result *queueconf.Result, path string) bool {
	dynamic := result.Scheduler.DynamicQueue // it answers for configured queues too
	return dynamic != nil && dynamic(path, true).Stopped
}

func listSteps(s *sheet, outcome placed) {
	s.row("RULE", "WHERE", "OUTCOME")
	for _, step := range outcome.Steps {
		s.row(step.Rule, conf.Origin{File: step.File, Line: step.Line}, step.Outcome)
	}
	s.row()
	s.field("Groups:", cmp.Or(strings.Join(outcome.Groups, ", "), "none"))
	if outcome.Refusal != "" {
		s.field("Refused:", outcome.Refusal)
		return
	}
	s.field("Queue:", outcome.Queue)
	s.field("Priority:", outcome.Priority)
}
