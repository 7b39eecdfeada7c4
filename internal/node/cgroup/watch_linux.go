package cgroup

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// watchOutOfMemory follows the events of a version 1 group's memory.oom_control, until it is closed.
func watchOutOfMemory(dir string, notify func()) (io.Closer, error) {
	control, err := os.Open(filepath.Join(dir, "memory.oom_control"))
	if err != nil {
		return nil, err
	}
	defer control.Close()
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("eventfd", err)
	}
	events := os.NewFile(uintptr(fd), "eventfd")
	if err := writeText(dir, "cgroup.event_control", fmt.Sprintf("%d %d", fd, control.Fd())); err != nil {
		events.Close()
		return nil, err
	}
	go func() {
		count := make([]byte, 8)
		for {
			if _, err := events.Read(count); err != nil {
				return
			}
			if _, err := os.Stat(dir); err != nil { // the group's removal is an event too
				return
			}
			notify()
		}
	}()
	return events, nil
}
