package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/client"
	"github.com/clew-project/clew/internal/ids"
)

func newLogsCommand() *cobra.Command {
	var (
		v            logViewer
		follow, list bool
	)
	cmd := addJSONFlag(&cobra.Command{
		Use:   "logs ID",
		Short: "Print the logs of an application or of one container",
		Long: `Print the logs of an application's containers, or of one container, whether they run or have ended.
A header on stderr names each file, so stdout has the logs alone.`,
		Example: `  clew logs application_1700000000000_0001 -f
  clew logs container_1700000000000_0001_01_000002 --file stderr
  clew logs application_1700000000000_0001 --list --file '*'`,
		Args:              cobra.MatchAll(cobra.ExactArgs(1), v.parse),
		ValidArgsFunction: completeApps(nil),
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, _ []string) (err error) {
			v.cmd, v.client = cmd, c
			if v.app, err = c.App(cmd.Context(), v.app.ID); err != nil {
				return err
			}
			switch {
			case list || cmd.Flag("json").Changed:
				return v.list(cmd.Context())
			case follow && !v.app.State.Over():
				return v.follow(cmd.Context())
			}
			return v.print(cmd.Context())
		}),
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing until the application ends")
	cmd.Flags().BoolVar(&list, "list", false, "list the files instead of printing them")
	cmd.Flags().StringSliceVar(&v.patterns, "file", []string{"stdout", "stderr", "syslog", "*.log", "*.out", "*.err"}, "`patterns` of the files to print")
	cmd.MarkFlagsMutuallyExclusive("follow", "list")
	cmd.MarkFlagsMutuallyExclusive("follow", "json")
	return cmd
}

type logViewer struct {
	cmd       *cobra.Command
	client    *client.Client
	app       client.App
	container *client.ContainerID // nil for all
	patterns  []string

	mu       sync.Mutex
	last     client.Log // whose header was printed last
	problems []error
}

func (v *logViewer) parse(_ *cobra.Command, args []string) (err error) {
	for _, pattern := range v.patterns {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("--file %q: %w", pattern, err)
		}
	}
	if id, err := ids.ParseContainer(args[0]); err == nil {
		v.container, v.app.ID = &id, id.Attempt.App
		return nil
	}
	v.app.ID, err = client.ParseAppID(args[0])
	return err
}

// find lists the wanted logs on some nodes, or on all.
func (v *logViewer) find(ctx context.Context, nodeWebs ...string) ([]client.Log, error) {
	logs, err := v.client.Logs(ctx, v.app, nodeWebs...)
	return slices.DeleteFunc(logs, func(log client.Log) bool {
		// The default patterns are not after what Hadoop's launch script says of itself.
		isNoise := log.Name == "prelaunch.out" && !v.cmd.Flag("file").Changed
		return isNoise || v.container != nil && log.Container != *v.container || !slices.ContainsFunc(v.patterns, func(pattern string) bool {
			matched, _ := path.Match(pattern, log.Name)
			return matched
		})
	}), err
}

func (v *logViewer) list(ctx context.Context) error {
	logs, err := v.find(ctx)
	return errors.Join(err, show(v.cmd, append([]client.Log{}, logs...), func(s *sheet) {
		s.row("CONTAINER", "NODE", "FILE")
		for _, log := range logs {
			s.row(log.Container, log.NodeWeb, log.Name)
		}
	}))
}

func (v *logViewer) print(ctx context.Context) error {
	logs, err := v.find(ctx)
	if len(logs) == 0 && err == nil {
		return fmt.Errorf("no node has such logs of %v, which is %s (for an ended one on Hadoop's nodes, use `yarn logs`)", v.app.ID, v.app.State)
	}
	for _, log := range logs {
		v.copy(ctx, log, false)
	}
	return errors.Join(err, errors.Join(v.problems...))
}

// follow looks for new logs on the nodes where the application has had containers. A container can come and go
// elsewhere between two looks, so the first and the last look ask every node.
func (v *logViewer) follow(ctx context.Context) error {
	var copies sync.WaitGroup
	followed, nodes := map[client.Log]bool{}, map[string]bool{}
	look := func(nodeWebs ...string) error {
		logs, err := v.find(ctx, nodeWebs...)
		for _, log := range logs {
			if key := (client.Log{Container: log.Container, Name: log.Name}); !followed[key] {
				followed[key], nodes[log.NodeWeb] = true, true
				copies.Go(func() { v.copy(ctx, log, true) })
			}
		}
		return err
	}
	err := look()
	for !errors.Is(err, client.ErrAccessDenied) && v.runsOn(ctx, nodes) {
		if len(nodes) > 0 {
			err = look(slices.Collect(maps.Keys(nodes))...)
		}
	}
	err = look()
	copies.Wait()
	return errors.Join(err, errors.Join(v.problems...))
}

// runsOn pauses, adds the nodes of the application's containers, and reports whether there is more to follow.
func (v *logViewer) runsOn(ctx context.Context, nodes map[string]bool) bool {
	select {
	case <-time.After(500 * time.Millisecond):
	case <-ctx.Done():
	}
	detail, err := describeApp(ctx, v.client, v.app.ID)
	v.report(err)
	wanted := v.container == nil
	for _, container := range detail.LiveContainers {
		nodes[container.NodeWeb] = true
		wanted = wanted || container.ID == *v.container
	}
	return err == nil && wanted && !detail.State.Over()
}

func (v *logViewer) copy(ctx context.Context, log client.Log, follow bool) {
	if err := v.client.CopyLog(ctx, log, follow, &logWriter{v, log}); !errors.Is(err, fs.ErrNotExist) {
		v.report(err)
	}
}

func (v *logViewer) report(err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err != nil && len(v.problems) < 5 {
		v.problems = append(v.problems, err)
	}
}

// logWriter prints a header whenever the output turns to its log, as tail does.
type logWriter struct {
	*logViewer
	log client.Log
}

func (w *logWriter) Write(b []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.last != w.log {
		w.last = w.log
		fmt.Fprintf(w.cmd.ErrOrStderr(), "==> %v/%s <==\n", w.log.Container, printable(w.log.Name, ""))
	}
	return w.cmd.OutOrStdout().Write(b)
}
