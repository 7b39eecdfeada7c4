package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/daemon"
	"github.com/clew-project/clew/internal/hadoop/conf"
)

// daemonFlags are those of every command that runs daemons.
type daemonFlags struct {
	data     string
	logLevel string
	logJSON  bool

	pipe *logPipe // set by prepare
}

func (f *daemonFlags) addTo(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&f.data, "data", defaultDataDir(cmd.Name()), "`directory` for clew's own state")
	cmd.Flags().StringVar(&f.logLevel, "log-level", "info", "least `level` to log: debug, info, warn or error")
	cmd.Flags().BoolVar(&f.logJSON, "log-json", false, "log JSON objects, not text")
	_ = cmd.MarkFlagDirname("data")
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		stalled := f.pipe != nil && !f.pipe.flush(logFlushPatience)
		if stalled && err != nil {
			return &exitError{code: exitFailure} // printing it would wait for ever
		}
		return err
	}
	return cmd
}

// defaultDataDir returns "" if the user has no home directory.
func defaultDataDir(name string) string {
	switch state, home := os.Getenv("XDG_STATE_HOME"), os.Getenv("HOME"); {
	case state != "":
		return filepath.Join(state, "clew", name)
	case os.Geteuid() == 0:
		return filepath.Join("/var/lib/clew", name)
	case home != "":
		return filepath.Join(home, ".local/state/clew", name)
	}
	return ""
}

// prepare makes the data directory's path absolute, and returns the log, which goes to stderr.
func (f *daemonFlags) prepare(cmd *cobra.Command) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.logLevel)) != nil {
		return nil, usageError("--log-level %q is not debug, info, warn or error", f.logLevel)
	}
	if f.data == "" {
		return nil, usageError("name a directory for clew's state with --data")
	}
	var log *slog.Logger
	options := &slog.HandlerOptions{Level: level}
	f.pipe = &logPipe{out: cmd.ErrOrStderr(), report: func(dropped int) {
		log.Error("log lines were dropped, because the reader of stderr had stalled", "lines", dropped)
	}}
	log = slog.New(slog.NewTextHandler(f.pipe, options))
	if f.logJSON {
		log = slog.New(slog.NewJSONHandler(f.pipe, options))
	}
	// Nor may a reader that has gone end the daemon. Ignoring the signal would be passed on to containers.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	slog.SetDefault(log)
	data, err := filepath.Abs(f.data)
	if err != nil {
		return nil, err
	}
	f.data = data
	// Each daemon decides who may enter its own directory. The parent may be shared with one whose containers must.
	return log, os.MkdirAll(filepath.Dir(f.data), 0o755)
}

func newResourceManagerCommand() *cobra.Command {
	var flags daemonFlags
	return flags.addTo(&cobra.Command{
		Use:   "resourcemanager",
		Short: "Run the ResourceManager",
		Long: `Run the ResourceManager in the foreground, until SIGTERM or Ctrl-C. Containers run on while it is down,
and it takes them over again from the state in --data.`,
		Example: "  clew resourcemanager --conf /etc/hadoop/conf --data /var/lib/clew/resourcemanager",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log, err := flags.prepare(cmd)
			if err != nil {
				return err
			}
			defaultGCPercent(resourceManagerGCPercent)
			load := func() (*conf.Config, error) { return loadConf(cmd) }
			rm, err := daemon.StartResourceManager(load, flags.data, log)
			if err != nil {
				return err
			}
			await(cmd.Context(), log, rm.Done())
			return errors.Join(rm.Err(), rm.Close())
		},
	})
}

// resourceManagerGCPercent lets the heap grow to one and a half times what is live, where Go's default is twice.
const resourceManagerGCPercent = 50

// defaultGCPercent sets the collector's headroom, unless the operator has.
func defaultGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// await returns at a signal, or once a daemon has stopped by itself.
func await(ctx context.Context, log *slog.Logger, stopped <-chan struct{}) {
	select {
	case <-ctx.Done():
		log.Info(fmt.Sprint(context.Cause(ctx)))
	case <-stopped:
	}
}
