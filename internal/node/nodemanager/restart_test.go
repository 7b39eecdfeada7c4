package nodemanager

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/clew-project/clew/internal/base/testkit"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

func (b *bench) awaitExitOnDisk(id ids.Container) {
	b.Helper()
	eventually(b, "the helper has recorded the exit", func() bool { return strings.Contains(testkit.Read(b, b.nm.journalOf(id)), `{"exit":`) })
}

func TestRestartKeepsPortContainersAndExitCodes(t *testing.T) {
	forEachEnforcement(t, func(t *testing.T, b *bench) {
		j := b.job(1, "alice")
		testkit.Write(t, b.dir+"/used", "still here")
		testkit.Write(t, b.dir+"/unused", "")
		spent := j.task("true").with("unused", b.dir+"/unused", yarnpb.LocalResourceVisibility_PUBLIC)
		j.output(spent)
		b.send(&yarnpb.NodeHeartbeatResponse{ContainersToBeRemovedFromNm: containerIDs(spent.id)})
		survivor := j.hold(j.task(untilReleased+"; cat used; exit 6").with("used", b.dir+"/used", yarnpb.LocalResourceVisibility_PUBLIC))
		meanwhile, stopped := j.hold(j.task(untilReleased+"; exit 7")), j.hold(j.task(untilReleased))
		large := j.task("exit 8")
		large.grant.Resource = size(4096)
		waiting := j.start(large)
		id, web := b.nm.ID(), b.nm.HTTPAddress()

		b.crash()
		b.release(meanwhile)
		b.awaitExitOnDisk(meanwhile)
		b.startNode()

		if b.nm.ID() != id || b.nm.HTTPAddress() != web || len(b.registrations[1].ContainerStatuses) != 4 {
			t.Errorf("came back as %s and %s with %v", b.nm.ID(), b.nm.HTTPAddress(), b.registrations[1].ContainerStatuses)
		}
		b.expectEnd(meanwhile, 7)
		fails(t, j.try(spent), "used before")
		must(t, j.stop(stopped))
		b.expectEnd(stopped, cluster.ExitKilledByAM)
		eventually(t, "only the resource in use is left", func() bool {
			cached, _ := filepath.Glob(b.options.DataDir + "/local/filecache/*/*")
			return len(cached) == 1
		})
		b.release(survivor)
		b.expectEnd(survivor, 6)
		contains(t, testkit.Read(t, b.logFile(survivor, "stdout")), "still here")
		b.expectEnd(waiting, 8)
	})
}

// asCluster makes the node a cluster's. If the test is root, its containers then run as another user.
func asCluster(b *bench) { b.options.Personal = false }

func TestSupervisedStopLeavesContainers(t *testing.T) {
	b := newBench(t, keys{prefix + "recovery.supervised": "true"}, asCluster)
	j := b.job(1, "alice")
	id := j.hold(j.task(untilReleased + "; exit 6"))
	must(t, b.nm.Close())
	b.startNode()
	b.release(id)
	b.expectEnd(id, 6)
	if b.locked(func() bool { return b.unregistered }) {
		t.Error("the node has unregistered")
	}
}

func TestThrowawayContainersEndWithTheProcess(t *testing.T) {
	b := newBench(t, keys{cgroupsKey: "auto"}, func(b *bench) { b.options.Throwaway = true })
	j := b.job(1, "alice")
	id := j.hold(j.task(untilReleased))
	b.crash()
	b.awaitExitOnDisk(id)
	if group := b.nm.containers.find(id).cgroup.Load(); group != nil && testkit.Exists(filepath.Dir(group.Memory)) {
		t.Errorf("%s is left", filepath.Dir(group.Memory))
	}
}

func TestLostContainerIsNotTheJobsFault(t *testing.T) {
	forEachEnforcement(t, func(t *testing.T, b *bench) {
		j := b.job(1, "alice")
		id := j.hold(j.task(untilReleased))
		c := b.nm.containers.find(id)
		eventually(t, "the container runs", func() bool { return c.process.Load() != nil && c.process.Load().Signal(0) == nil })
		must(t, syscall.Kill(c.process.Load().HelperPID(), syscall.SIGKILL))
		contains(t, b.expectEnd(id, cluster.ExitAborted), "lost")
	})
}

func TestDamagedStateIsSetAside(t *testing.T) {
	b := newBench(t, nil)
	j := b.job(1, "alice")
	damaged, torn := j.start(j.task("true")), j.start(j.task("exit 3"))
	b.awaitEnd(damaged)
	b.awaitEnd(torn)
	b.crash()
	testkit.Write(t, b.nm.journalOf(damaged), "{\"version\":1}\n\x00\x00\n")
	testkit.Write(t, b.nm.journalOf(torn), testkit.Read(t, b.nm.journalOf(torn))+`{"end":{"sta`)
	b.startNode()
	if reports := b.registrations[1].ContainerStatuses; len(reports) != 1 || reports[0].GetContainerExitStatus() != 3 || !testkit.Exists(b.nm.journalOf(damaged)+damagedSuffix) {
		t.Errorf("recovered %v", reports)
	}
	entries, err := os.ReadDir(b.nm.stateDir())
	must(t, err)
	for _, entry := range entries {
		if info, _ := entry.Info(); info.Mode() != 0o600 {
			t.Errorf("%s has mode %s", entry.Name(), info.Mode())
		}
	}

	b.crash()
	b.startNode() // the torn line has not spoilt what was written after it
	if len(b.registrations[2].ContainerStatuses) != 1 {
		t.Errorf("the second restart recovered %v", b.registrations[2].ContainerStatuses)
	}
	b.crash()
	testkit.Write(t, b.nm.nodeJournal(), "{\"version\":2}\n")
	_, err = Start(b.options)
	fails(t, err, "written by a newer clew")
}
