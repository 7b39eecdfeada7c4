package apart

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// command runs the very file that the daemon was started from, even if an upgrade has replaced it since.
func command(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe")
	cmd.Args = []string{processName}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// giveWay makes the process the last to get a core, and the first to go if the machine runs out of memory.
// A priority belongs to a thread, and naming the process group reaches them all.
func giveWay(pid int) error {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("1000"), 0) // its own limit holds without it
	return syscall.Setpriority(syscall.PRIO_PGRP, pid, 19)
}
