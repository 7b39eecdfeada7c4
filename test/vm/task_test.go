//go:build interop

package vm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/clew-project/clew/test/rig"
)

const (
	taskCommand = "task"

	// A task asks for taskMB, and takes firstMB and then moreMB. The rest is for its program and its shell.
	taskMB, firstMB, moreMB = 256, 16, 216

	// Tasks wait at these files, on which the test holds a lock. So they use no processor time, and all go at once.
	growGate, endGate = "grow", "end"

	// What a run of a task writes in its file, after its OOM score.
	grownMark, doneMark = "grown", "done"
	extraScore          = "1000"
)

func runTask(dir string) {
	record := must(os.Create(filepath.Join(dir, os.Getenv("CONTAINER_ID")+".run")))
	take(firstMB)
	must(record.Write(must(os.ReadFile("/proc/self/oom_score_adj"))))
	must(lock(filepath.Join(dir, growGate), unix.LOCK_SH))
	take(moreMB)
	must(fmt.Fprintln(record, grownMark))
	must(lock(filepath.Join(dir, endGate), unix.LOCK_SH))
	must(fmt.Fprintln(record, doneMark))
}

// take has the kernel fill the memory in one call, which is the fastest way to grow.
func take(megabytes int) {
	const flags = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_POPULATE
	must(unix.Mmap(-1, 0, megabytes<<20, unix.PROT_READ|unix.PROT_WRITE, flags))
}

func lock(path string, how int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	return file, unix.Flock(int(file.Fd()), how)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// runs counts the runs of tasks by what they say of themselves, which owes nothing to the daemons' accounts.
type runs struct{ started, grown, done int }

func readRuns(t *testing.T, dir string) (regular, extra runs) {
	for _, path := range must(filepath.Glob(dir + "/*.run")) {
		text, err := os.ReadFile(path)
		rig.Check(t, err)
		if len(text) == 0 {
			continue
		}
		kind := &regular
		if strings.HasPrefix(string(text), extraScore) {
			kind = &extra
		}
		kind.started++
		kind.grown += strings.Count(string(text), grownMark)
		kind.done += strings.Count(string(text), doneMark)
	}
	return regular, extra
}
