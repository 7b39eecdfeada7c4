package cli

import (
	"github.com/spf13/cobra"

	"github.com/clew-project/clew/internal/daemon"
	"github.com/clew-project/clew/internal/observe"
)

// observerGCPercent trades CPU time, of which an observer needs next to none, for memory. Each poll leaves a whole
// state behind as garbage.
const observerGCPercent = 20

func newObserveCommand() *cobra.Command {
	var flags daemonFlags
	var options observe.Options
	cmd := flags.addTo(&cobra.Command{
		Use:   "observe",
		Short: "Follow Hadoop's ResourceManager, and keep its history",
		Long: `Poll the REST API of Hadoop's ResourceManager until SIGTERM or Ctrl-C. It only reads. It records
history, judges SLAs, and serves the console, /metrics and /clew/v1. Point other commands at it
with --observer or ` + observe.URLKey + `.`,
		Example: `  clew observe --conf /etc/hadoop/conf
  clew usage --observer http://` + observe.DefaultAddress,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			options.Log, err = flags.prepare(cmd)
			if err != nil {
				return err
			}
			options.Conf, err = loadConf(cmd)
			if err != nil {
				return err
			}
			options.DataDir = flags.data
			defaultGCPercent(observerGCPercent)
			observer, err := daemon.StartObserver(options)
			if err != nil {
				return err
			}
			await(cmd.Context(), options.Log, observer.Done())
			return observer.Close()
		},
	})
	cmd.Flags().StringSliceVar(&options.RMs, "rm", nil,
		"the `URL` of the ResourceManager's web port; repeat it for a standby (default the site's)")
	cmd.Flags().StringVar(&options.Listen, "listen", "",
		"the `address` to serve on (default that of "+observe.URLKey+", or "+observe.DefaultAddress+")")
	return cmd
}
