// Package disks tracks which of a NodeManager's directories are fit for use, and names the places inside them.
package disks

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// ErrNoneUsable says that every directory of a Set has failed or is full.
var ErrNoneUsable = errors.New("no directory is usable")

// Limits say when a directory is too full. One that was taken out of use returns only once it meets the Resume pair.
type Limits struct {
	MaxUsedPercent, ResumeUsedPercent float64
	MinFreeMB, ResumeFreeMB           int64
}

// Set is the local directories or the log directories. It is safe for concurrent use, with one caller of Check.
type Set struct {
	Name   string // local-dirs or log-dirs
	All    []string
	limits Limits
	state  atomic.Pointer[state]
	turn   atomic.Uint64
}

type state struct {
	good   []string
	faults []string
}

// NewSet creates and checks the directories.
func NewSet(name string, dirs []string, limits Limits) *Set {
	s := &Set{Name: name, All: dirs, limits: limits}
	s.state.Store(&state{good: dirs})
	s.Check()
	return s
}

// Good returns the directories that take new files. Old files are still read from All.
func (s *Set) Good() []string { return s.state.Load().good }

// Next returns each good directory in turn.
func (s *Set) Next() (string, error) {
	good := s.Good()
	if len(good) == 0 {
		return "", fmt.Errorf("%w: %s", ErrNoneUsable, s.Report())
	}
	return good[s.turn.Add(1)%uint64(len(good))], nil
}

// Report says which directories are out of use and why. It is empty if none is.
func (s *Set) Report() string {
	faults := s.state.Load().faults
	if len(faults) == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%d %s are out of use: %s", len(faults), len(s.All), s.Name, strings.Join(faults, ", "))
}

// Check tries each directory afresh.
func (s *Set) Check() {
	next := &state{}
	for _, dir := range s.All {
		err := probe(dir)
		if err == nil {
			err = s.checkSpace(dir)
		}
		if err == nil {
			next.good = append(next.good, dir)
		} else {
			next.faults = append(next.faults, fmt.Sprintf("%s (%v)", dir, err))
		}
	}
	s.state.Store(next)
}

func probe(dir string) error {
	err := MakeShared(dir)
	if err == nil {
		if err = os.WriteFile(dir+"/.probe", []byte{0}, 0o600); err == nil {
			err = os.Remove(dir + "/.probe")
		}
	}
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return failure.Err
	}
	return err
}

func (s *Set) checkSpace(dir string) error {
	var volume unix.Statfs_t
	if err := unix.Statfs(dir, &volume); err != nil || volume.Blocks == 0 {
		return err
	}
	maxUsed, minFree := s.limits.MaxUsedPercent, s.limits.MinFreeMB
	if !slices.Contains(s.Good(), dir) {
		maxUsed, minFree = s.limits.ResumeUsedPercent, s.limits.ResumeFreeMB
	}
	if used := 100 - 100*float64(volume.Bavail)/float64(volume.Blocks); used > maxUsed {
		return fmt.Errorf("more than %g%% full", maxUsed)
	}
	if free := int64(volume.Bavail * uint64(volume.Bsize) >> 20); free < minFree {
		return fmt.Errorf("less than %d MB free", minFree)
	}
	return nil
}
