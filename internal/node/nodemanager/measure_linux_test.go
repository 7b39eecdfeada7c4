package nodemanager

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

func needDisk(t *testing.T, dir string) {
	var system unix.Statfs_t
	must(t, unix.Statfs(dir, &system))
	if system.Type == unix.TMPFS_MAGIC || system.Type == unix.RAMFS_MAGIC {
		t.Skip("files here are not cache")
	}
}

// awaitUse waits for a heartbeat in which the container's use is as wanted.
func (b *bench) awaitUse(id ids.Container, what string, wanted func(*yarnpb.ContainerUse) bool) (use *yarnpb.ContainerUse) {
	b.Helper()
	b.until(what, func() bool {
		for _, status := range b.last.GetNodeStatus().GetContainersStatuses() {
			if status.ContainerId.ID() == id {
				use = status.Use
			}
		}
		return use != nil && wanted(use)
	})
	return use
}

// programMB allows for the test binary that holds a container's memory, which the race detector makes larger.
const programMB = 70

func between(t *testing.T, what string, got, least, most int64) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s is %d, want %d to %d", what, got, least, most)
	}
}

func TestUseLeavesOutTheCache(t *testing.T) {
	forEachEnforcement(t, func(t *testing.T, b *bench) {
		needDisk(t, b.dir)
		j := b.job(1, "alice")
		id := j.hold(j.regular(512, "head -c 150M /dev/zero >big; "+holding(80)+"; rm big; : -Xmx1g -Xmx300m"))
		use := b.awaitUse(id, "the memory shows", func(u *yarnpb.ContainerUse) bool { return u.GetMemoryMb() >= 80 })
		between(t, "the memory", use.GetMemoryMb(), 80, 80+programMB)
		b.finishWell(id)
		use = b.awaitEnd(id).Use
		between(t, "the peak", use.GetPeakMemoryMb(), 80, 80+programMB)
		between(t, "the memory at the end", use.GetMemoryMb(), 0, 0)
		between(t, "the heap", use.GetHeapMb(), 300, 300)
	})
}

func TestUseCountsTmpfs(t *testing.T) {
	b, j := lendingBench(t, nil)
	dir, err := os.MkdirTemp("/dev/shm", "clew-test")
	if err != nil {
		t.Skip(err)
	}
	defer os.RemoveAll(dir)
	other := j.hold(j.regular(256, untilReleased))
	id := j.hold(j.regular(256, fmt.Sprintf("head -c 40M /dev/zero >%s/file; %s", dir, untilReleased)))
	b.awaitUse(id, "the file counts", func(u *yarnpb.ContainerUse) bool { return u.GetMemoryMb() >= 39 })
	b.finishWell(id)
	b.until("the node still counts it", func() bool { return b.last.NodeStatus.Lending.GetUsedMb() >= 39 })
	b.finishWell(other)
}

func TestUseOfAContainerShorterThanASample(t *testing.T) {
	for _, mode := range []string{"off", "auto"} {
		b := newBench(t, keys{cgroupsKey: mode, prefix + "container-monitor.interval-ms": "3600000"})
		j := b.job(1, "alice")
		// The shell's own account of its children's time is the check on the node's.
		task := j.regular(512, testBinary()+" grow 120 /; head -c 60M /dev/urandom >/dev/null; times")
		var minutes [2]int
		var seconds [2]float64
		lines := strings.Split(strings.TrimSpace(j.output(task)), "\n")
		_, err := fmt.Sscanf(lines[len(lines)-1], "%dm%fs %dm%fs", &minutes[0], &seconds[0], &minutes[1], &seconds[1])
		must(t, err)
		cpuMs := int64(1000 * (seconds[0] + seconds[1]))
		use := b.awaitEnd(task.id).Use
		between(t, mode+": the peak", use.GetPeakMemoryMb(), 118, 120+programMB)
		between(t, mode+": the processor time", use.GetCpuMs(), max(cpuMs-5, 1), 2*cpuMs+100)
		between(t, mode+": the time measured", use.GetMeasuredMs(), 1, 60_000)
	}
}

func TestUseSurvivesARestart(t *testing.T) {
	forEachEnforcement(t, func(t *testing.T, b *bench) {
		j := b.job(1, "alice")
		id := j.hold(j.regular(512, testBinary()+" grow 200 <LOG_DIR>/shrink; "+holding(40)))
		before := b.awaitUse(id, "the sum grows", func(u *yarnpb.ContainerUse) bool { return u.GetMemoryMbSeconds() > 100 })
		must(t, os.WriteFile(b.logFile(id, "shrink"), nil, 0o600))
		b.awaitUse(id, "it has shrunk", func(u *yarnpb.ContainerUse) bool { return u.GetMemoryMb() < 70 })
		b.crash()
		b.release(id)
		b.startNode()
		use := b.awaitEnd(id).Use
		between(t, "the peak", use.GetPeakMemoryMb(), 200, 200+programMB)
		between(t, "the sum", use.GetMemoryMbSeconds(), before.GetMemoryMbSeconds(), (200+programMB)*use.GetMeasuredMs()/1000)
	})
}
