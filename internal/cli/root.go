// Package cli is the clew command. Each file holds one subcommand, or a few that belong together.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/client"
	"github.com/clew-project/clew/internal/base/buildinfo"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/observe"
)

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "clew",
		Short: "Run and inspect a YARN cluster",
		Long:  "clew is a cluster resource manager that speaks Hadoop YARN's protocols and reads its configuration.",
		Example: `  clew run --local -n 4 -- hostname    try it, on a throw-away cluster
  clew up                              run a cluster on this machine
  clew apps                            list what runs on it`,
		Version:       buildinfo.Clew(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.PersistentFlags().String("conf", "", "`directory` of Hadoop's XML files (default $HADOOP_CONF_DIR)")
	_ = root.MarkPersistentFlagDirname("conf")
	root.PersistentFlags().String("observer", "", "`URL` of the clew observe to ask (default "+observe.URLKey+")")
	addGroup(root, "Jobs",
		newRunCommand(),
		newAppsCommand(),
		newAppCommand(),
		newWhyCommand(),
		newLogsCommand(),
		newKillCommand(),
	)
	addGroup(root, "Cluster",
		newNodesCommand(),
		withQueuePage(newQueuesCommand()),
		newTopCommand(),
		newPreemptionsCommand(),
		newLendingCommand(),
		newConfigCommand(),
	)
	addGroup(root, "Planning",
		newUsageCommand(),
		newWasteCommand(),
		newTraceCommand(),
		newReplayCommand(),
		newPlanCommand(),
	)
	addGroup(root, "Daemons",
		newUpCommand(),
		newResourceManagerCommand(),
		newNodeManagerCommand(),
		newObserveCommand(),
		newStateCommand(),
	)
	root.AddCommand(newVersionCommand(), newShellMasterCommand())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// The exit codes, apart from a job's own and 128 plus a signal's number.
const (
	exitFailure = 1
	exitUsage   = 2
)

// exitError ends the program with a code other than exitFailure. With a nil cause nothing is printed.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string { return fmt.Sprint(e.cause) }
func (e *exitError) Unwrap() error { return e.cause }

// usageError is for a command line that is wrong in a way that cobra cannot see.
func usageError(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

// interrupt is the cause with which a signal ends the commands' context.
type interrupt struct{ signal syscall.Signal }

func (i interrupt) Error() string { return "stopped by a signal (" + i.signal.String() + ")" }

// Main runs the command line and returns the exit code.
func Main() int {
	ctx := untilSignal()
	root, running := newRoot(), false
	// cobra checks arguments before this hook, and required or conflicting flags only after it.
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		running = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if stopped, ok := errors.AsType[interrupt](context.Cause(ctx)); ok && (errors.Is(err, context.Canceled) || errors.Is(err, stopped)) {
		return 128 + int(stopped.signal)
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		exit = &exitError{exitFailure, err}
	}
	if exit.cause != nil {
		notify(cmd, err.Error())
	}
	if hint := hintFor(err); hint != "" {
		notify(cmd, hint)
	}
	if !running {
		fmt.Fprintf(cmd.ErrOrStderr(), "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	return exit.code
}

// untilSignal returns a context that the first SIGINT, SIGTERM or SIGHUP ends. A second one ends the process.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		cancel(interrupt{(<-signals).(syscall.Signal)})
		signal.Stop(signals)
	}()
	return ctx
}

// confFlag returns the value of --conf.
func confFlag(cmd *cobra.Command) string { return cmd.Flag("conf").Value.String() }

// loadConf reads the configuration that --conf or the environment names.
func loadConf(cmd *cobra.Command) (*conf.Config, error) {
	site, err := conf.Load(conf.Dir(confFlag(cmd)))
	observer, _ := cmd.Flags().GetString("observer")
	if err == nil && observer != "" {
		site.Put(conf.Property{Key: observe.URLKey, Value: observer, Origin: conf.Origin{File: "--observer"}})
	}
	return site, err
}

// newClient returns a client that says why it waits, since it may do so for a quarter of an hour.
func newClient(cmd *cobra.Command, confDir string) (*client.Client, error) {
	return client.New(client.Config{Dir: confDir, Deferred: func(reason error) {
		notify(cmd, "waiting for the ResourceManager: "+reason.Error())
	}})
}

// withClient makes a RunE of a function that talks to the cluster.
func withClient(run func(cmd *cobra.Command, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := newClient(cmd, confFlag(cmd))
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd, c, args)
	}
}
