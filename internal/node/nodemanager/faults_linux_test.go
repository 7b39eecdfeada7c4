package nodemanager

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/clew-project/clew/internal/base/testkit"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/node/proctree"
)

func breakDir(t *testing.T, dir string) {
	eventually(t, "a file is in the directory's place", func() bool {
		return os.RemoveAll(dir) == nil && os.WriteFile(dir, nil, 0o644) == nil
	})
}

func TestFailedWriteChecksTheDisksAtOnce(t *testing.T) {
	dir := testkit.OpenDir(t)
	b := newBench(t, keys{prefix + "log-dirs": dir + "/a," + dir + "/b", diskPrefix + "interval-ms": "3600000"})
	j := b.job(1, "alice")
	j.expectEnd(j.start(j.task("true")), 0)
	breakDir(t, dir+"/a")
	for range 2 { // one of them has the bad disk's turn, and moves to the other
		j.expectEnd(j.start(j.task("true")), 0)
	}
	b.untilHealth(true, "1/2 log-dirs")
	breakDir(t, dir+"/b")
	j.expectEnd(j.start(j.task("true")), cluster.ExitDisksFailed)
	b.untilHealth(false, "2/2 log-dirs")
	must(t, os.Remove(dir+"/a"))
	b.untilHealth(true, "1/2 log-dirs")
}

func TestFailedTaskChecksTheDisks(t *testing.T) {
	dir := testkit.OpenDir(t)
	b := newBench(t, keys{prefix + "local-dirs": dir + "/local", diskPrefix + "interval-ms": "3600000"})
	j := b.job(1, "alice")
	id := j.hold(j.task(untilReleased + "; exit 1"))
	breakDir(t, dir+"/local")
	b.release(id)
	b.untilHealth(false, "1/1 local-dirs")
}

func TestMissingResourceIsNoDiskFault(t *testing.T) {
	b := newBench(t, nil)
	j := b.job(1, "alice")
	id := j.start(j.task("true").with("f", b.dir+"/missing", yarnpb.LocalResourceVisibility_PUBLIC))
	j.expectEnd(id, cluster.ExitUnset)
	b.untilHealth(true, "")
}

// smallDisk is a directory on a disk of 4 MB.
func smallDisk(t *testing.T) string {
	disk := testkit.OpenDir(t)
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=4m,mode=755"); err != nil {
		t.Skipf("a small disk takes the right to mount: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
	return disk
}

func TestDiskPressureEvictsUnusedResources(t *testing.T) {
	disk := smallDisk(t)
	b := newBench(t, keys{
		prefix + "local-dirs": disk, diskPrefix + "interval-ms": "3600000",
		prefix + "log-dirs": smallDisk(t), // the machine's own may be over the limit
		diskPrefix + "max-disk-utilization-per-disk-percentage": "80",
	})
	j := b.job(1, "alice")
	using := func(command, name string, sizeKB int) *task {
		testkit.Write(t, b.dir+"/"+name, strings.Repeat("x", sizeKB<<10))
		return j.task(command).with(name, b.dir+"/"+name, yarnpb.LocalResourceVisibility_PUBLIC)
	}
	run := func(name string, sizeKB int) {
		id := j.start(using("true", name, sizeKB))
		j.expectEnd(id, 0)
		eventually(t, "its directory is gone", func() bool {
			left, _ := filepath.Glob(disk + "/usercache/*/appcache/*/" + id.String())
			return len(left) == 0
		})
	}
	cached := func(name string) bool {
		found, _ := filepath.Glob(disk + "/filecache/*/" + name)
		return len(found) > 0
	}
	j.start(using(untilReleased, "used", 900))
	eventually(t, "its resource is cached", func() bool { return cached("used") })
	for _, name := range []string{"oldest", "older", "newest"} {
		run(name, 900)
	}
	b.nm.diskChecker.Check()
	if report := b.nm.localDirs.Report(); report != "" || cached("oldest") || !cached("older") || !cached("used") {
		t.Errorf("the oldest unused resource alone should have gone; the report is %q", report)
	}
	run("large", 2000) // the disk is within its limit, and has no room for this
	if !cached("used") {
		t.Error("a resource in use was evicted")
	}
}

// startFamily starts a container with children that hide in different ways, and returns all its processes.
func startFamily(j *job) (ids.Container, []proctree.Process) {
	id := j.hold(j.task(`(setsid sleep 600 & echo $! >><LOG_DIR>/pids); ` +
		`(env -i sleep 600 & echo $! >><LOG_DIR>/pids); ` +
		`echo $$ >><LOG_DIR>/pids; echo started; exec env -i sleep 600`))
	var family []proctree.Process
	for _, word := range strings.Fields(testkit.Read(j, j.logFile(id, "pids"))) {
		pid, err := strconv.Atoi(word)
		must(j, err)
		p, _ := proctree.Find(pid)
		family = append(family, p)
	}
	j.Cleanup(func() {
		for _, p := range survivors(family) {
			_ = syscall.Kill(p.PID, syscall.SIGKILL)
		}
	})
	eventually(j, "the daemon has left the session", func() bool {
		daemon, _ := proctree.Find(family[0].PID)
		return daemon.Session == daemon.PID
	})
	eventually(j, "the helper has recorded the start", func() bool {
		return strings.Contains(testkit.Read(j, j.nm.journalOf(id)), `"pid"`) &&
			j.nm.containers.find(id).process.Load() != nil
	})
	return id, family
}

func survivors(family []proctree.Process) (live []proctree.Process) {
	for _, p := range family {
		if now, ok := proctree.Find(p.PID); ok && now.Born == p.Born && !now.Zombie {
			live = append(live, now)
		}
	}
	return live
}

func TestNoProcessOutlivesItsHelper(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			b := newBench(t, nil)
			j := b.job(1, "alice")
			bystander := j.hold(j.task(untilReleased))
			id, family := startFamily(j)
			helper, _ := proctree.Find(b.nm.containers.find(id).process.Load().HelperPID())
			if restart {
				b.crash()
				// The test is still the helper's parent, and would end its process group as a live NodeManager does.
				record := testkit.Read(t, b.nm.journalOf(id))
				must(t, os.Remove(b.nm.journalOf(id)))
				testkit.Write(t, b.nm.journalOf(id), "{\"version\":1}\n{\"exit\":0}\n")
				must(t, syscall.Kill(helper.PID, syscall.SIGKILL))
				eventually(t, "the helper is reaped", func() bool { _, ok := proctree.Find(helper.PID); return !ok })
				testkit.Write(t, b.nm.journalOf(id), record)
				b.startNode()
			} else {
				must(t, syscall.Kill(helper.PID, syscall.SIGKILL))
			}
			b.expectEnd(id, cluster.ExitAborted)
			if live := survivors(family); len(live) > 0 {
				t.Errorf("the container is reported as lost, and these run on: %+v", live)
			}
			b.release(bystander)
			b.expectEnd(bystander, 0)
		})
	}
}

func TestContainerWithoutARecordIsStopped(t *testing.T) {
	b := newBench(t, nil)
	j := b.job(1, "alice")
	bystander := j.hold(j.task(untilReleased))
	id, family := startFamily(j)
	b.crash()
	must(t, os.Remove(b.nm.journalOf(id)))
	b.startNode()
	if live := survivors(family); len(live) > 0 {
		t.Errorf("the node has registered without the container, and these run on: %+v", live)
	}
	b.release(bystander)
	b.expectEnd(bystander, 0)
}
