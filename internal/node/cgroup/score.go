package cgroup

import (
	"errors"
	"io/fs"
	"syscall"
)

// FirstToDie is the oom_score_adj of an extra container's processes. To a process's own memory the kernel then adds
// all the memory that has run out, so it takes the smallest of them before the largest of any other.
const FirstToDie = 1000

// maxScorePasses bounds the chase after processes that fork faster than their scores are restored.
const maxScorePasses = 10

// OwnScore returns this process's oom_score_adj, which regular containers inherit.
func OwnScore() int64 { return readNumber("/proc/self", "oom_score_adj") }

// RestoreScores gives the processes that are first to die the score of a regular container's.
func (g *Group) RestoreScores() (failure error) {
	regular := OwnScore()
	for range maxScorePasses {
		found := false
		for _, pid := range read(g.Memory, "cgroup.procs") {
			dir := "/proc/" + pid
			if readNumber(dir, "oom_score_adj") != FirstToDie {
				continue
			}
			err := write(dir, "oom_score_adj", regular)
			found = found || err == nil
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESRCH) {
				failure = err
			}
		}
		if !found {
			break
		}
	}
	return failure
}
