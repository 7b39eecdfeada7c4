package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// hadoopVersion is the release whose behaviour clew follows.
const hadoopVersion = "3.4.2"

// version returns the module's version, which the go command derives from the repository's tag or commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func newVersionCommand() *cobra.Command {
	return addJSONFlag(&cobra.Command{
		Use:     "version",
		Short:   "Print clew's version",
		Example: "  clew version --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			v := map[string]string{"version": version(), "hadoop": hadoopVersion, "go": runtime.Version(), "platform": runtime.GOOS + "/" + runtime.GOARCH}
			return show(cmd, v, func(s *sheet) {
				s.row("clew " + v["version"] + " (follows Hadoop " + hadoopVersion + "; " + v["go"] + " " + v["platform"] + ")")
			})
		},
	})
}
