//go:build !linux

package apart

import (
	"context"
	"os"
	"os/exec"
)

func command(ctx context.Context) *exec.Cmd {
	self, _ := os.Executable() // without it the start fails
	cmd := exec.CommandContext(ctx, self)
	cmd.Args = []string{processName}
	return cmd
}

// giveWay does nothing here: the replay is only held to a quarter of the cores.
func giveWay(int) error { return nil }
