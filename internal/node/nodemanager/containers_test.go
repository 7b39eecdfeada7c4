package nodemanager

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/base/testkit"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestContainerFromStartToCleanUp(t *testing.T) {
	t.Setenv("DAEMON_SECRET", "leak")
	t.Setenv("TZ", "UTC")
	b := newBench(t, keys{prefix + "admin-env": "EXTRA=site", prefix + "log.retain-seconds": "0"})
	j := b.job(1, "alice")
	testkit.Write(t, b.dir+"/input", "localised\n")
	task := j.task("cat in/put; env; touch $LOCAL_DIRS/kept; mkdir -p ro/sub; chmod 500 ro").with("in/put", b.dir+"/input", yarnpb.LocalResourceVisibility_APPLICATION)
	task.context.Environment = []*yarnpb.StringStringMap{{Key: new("EXTRA"), Value: new("app")}}
	out := j.output(task)
	appDir := fmt.Sprintf("%s/data/local/usercache/alice/appcache/%s", b.dir, j.attempt.App)
	workDir := appDir + "/" + task.id.String()
	contains(t, out, "localised\n", "\nCONTAINER_ID="+task.id.String(), "\nUSER=alice\n", "\nPWD="+workDir+"\n", "\nLOCAL_DIRS="+appDir+"\n",
		"\nEXTRA=app:site\n", "\nTZ=UTC\n", fmt.Sprintf("\nNM_PORT=%d\n", b.nm.ID().Port), "\nHADOOP_TOKEN_FILE_LOCATION="+workDir+"/container_tokens\n")
	if strings.Contains(out, "DAEMON_SECRET") {
		t.Error("the daemon's environment has reached the container")
	}
	eventually(t, "the working directory is deleted", func() bool { return !testkit.Exists(workDir) })
	if !testkit.Exists(appDir + "/kept") {
		t.Error("the application's directory went with its container")
	}
	b.finishApp(j)
	eventually(t, "the application's files are deleted", func() bool {
		return !testkit.Exists(appDir) && !testkit.Exists(filepath.Dir(b.logFile(task.id, ""))) && !testkit.Exists(b.nm.journalOf(task.id))
	})
	fails(t, j.try(j.task("true")), "has finished")
}

func TestFailuresAreExplained(t *testing.T) {
	b := newBench(t, nil)
	j := b.job(1, "alice")
	contains(t, b.expectEnd(j.start(j.task("echo the cause >&2; exit 3")), 3), "exit code 3", "the cause")
	missing := j.task("true").with("lib", b.dir+"/missing", yarnpb.LocalResourceVisibility_PRIVATE)
	contains(t, b.expectEnd(j.start(missing), cluster.ExitUnset), "cannot localise file://"+b.dir+"/missing", "no such file")
	badName := j.task("true")
	badName.context.Environment = []*yarnpb.StringStringMap{{Key: new("a.b"), Value: new("c")}}
	contains(t, b.expectEnd(j.start(badName), 1), "prelaunch.err", "a.b=c")
}

func TestKills(t *testing.T) {
	b := newBench(t, nil)
	j := b.job(1, "alice")
	byMaster, byRM, byFinish := j.hold(j.task(untilReleased)), j.hold(j.task(untilReleased)), j.hold(j.task(untilReleased))
	atShutdown := b.job(2, "bob")
	last := atShutdown.hold(atShutdown.task(untilReleased))
	must(t, j.stop(byMaster))
	b.expectEnd(byMaster, cluster.ExitKilledByAM)
	b.send(&yarnpb.NodeHeartbeatResponse{ContainersToCleanup: containerIDs(byRM)})
	b.expectEnd(byRM, cluster.ExitKilledByRM)
	b.finishApp(j)
	b.expectEnd(byFinish, cluster.ExitAppFinished)
	c := b.nm.containers.find(last)
	must(t, b.nm.Close())
	if c.end.Status != cluster.ExitAborted || !b.locked(func() bool { return b.unregistered }) {
		t.Errorf("at shutdown: %+v, or the node has not unregistered", c.end)
	}
}

func TestEndIsKeptUntilAcknowledged(t *testing.T) {
	b := newBench(t, nil)
	j := b.job(1, "alice")
	task := j.task("exit 5")
	b.expectEnd(j.start(task), 5)
	b.until("the end is no longer repeated", func() bool { return len(b.last.NodeStatus.ContainersStatuses) == 0 })
	if status, err := j.status(task.id); status.GetExitStatus() != 5 {
		t.Errorf("before the acknowledgement: %v, %v", status, err)
	}
	b.send(&yarnpb.NodeHeartbeatResponse{ContainersToBeRemovedFromNm: containerIDs(task.id)})
	_, err := j.status(task.id)
	fails(t, err, "recently stopped")
	must(t, j.stop(task.id))
	fails(t, j.stop(j.task("").id), "is not handled by this NodeManager")
}

func TestRefusals(t *testing.T) {
	b := newBench(t, nil)
	j, other := b.job(1, "alice"), b.job(2, "bob")
	for want, edit := range map[string]func(*task){
		"expired":                  func(t *task) { t.grant.ExpiryTimeStamp = new(time.Now().Add(-time.Second).UnixMilli()) },
		"is for elsewhere:1":       func(t *task) { t.grant.NmHostAddr = new("elsewhere:1") },
		"previous ResourceManager": func(t *task) { t.grant.RmIdentifier = new(int64(1)) },
		"was used for":             func(t *task) { t.grant = other.task("").grant },
		"cannot be a user's name":  func(t *task) { t.grant.AppSubmitter = new("../up") },
		"no launch context":        func(t *task) { t.context = nil },
		"not a path inside":        func(t *task) { t.with("../out", "/etc/hosts", yarnpb.LocalResourceVisibility_PUBLIC) },
		"lacks its URL":            func(t *task) { t.with("a", "", yarnpb.LocalResourceVisibility_PUBLIC) },
		"credentials":              func(t *task) { t.context.Tokens = []byte("garbage") },
		"spark_shuffle does not":   func(t *task) { t.context.ServiceData = []*yarnpb.StringBytesMap{{Key: new("spark_shuffle")}} },
		`no "docker" runtime`: func(t *task) {
			t.context.Environment = []*yarnpb.StringStringMap{{Key: new("YARN_CONTAINER_RUNTIME_TYPE"), Value: new("docker")}}
		},
	} {
		task := j.task("true")
		edit(task)
		fails(t, j.try(task), want)
	}

	task := j.task(untilReleased)
	forged := b.sign(task.grant)
	forged.Password[0]++
	if err := j.tryWith(task, forged); !errors.Is(err, ipc.InvalidToken) {
		t.Errorf("a forged container token: %v", err)
	}
	j.hold(task)
	fails(t, j.try(task), "used before")
	fails(t, other.stop(task.id), "belongs to another application")
	other.token.Password[0]++
	other.reconnect()
	if err := other.try(other.task("true")); err == nil {
		t.Error("a forged NM token was taken")
	}
}

func TestKeyRollover(t *testing.T) {
	b := newBench(t, nil)
	old, idle := b.job(1, "alice"), b.job(2, "alice")
	running := old.hold(old.task(untilReleased))
	roll := func() {
		for _, ring := range []*token.Ring{b.containerKeys, b.nmKeys} {
			ring.Roll()
			ring.Activate()
		}
		b.send(&yarnpb.NodeHeartbeatResponse{ContainerTokenMasterKey: b.containerKeys.Current().Proto(), NmTokenMasterKey: b.nmKeys.Current().Proto()})
		old.reconnect()
	}
	task := old.task("true")
	signedBefore := b.sign(task.grant)
	roll()
	must(t, old.tryWith(task, signedBefore))
	roll()
	fails(t, old.try(old.task("true")), "too old")
	must(t, old.stop(running))
	fails(t, idle.stop(idle.task("").id), "signed with a key")
	fresh := b.job(3, "alice")
	fresh.output(fresh.task("true"))
}

func TestResyncKeepsContainers(t *testing.T) {
	b := newBench(t, nil)
	j := b.job(1, "alice")
	running, ended := j.hold(j.task(untilReleased)), j.start(j.task("exit 4"))
	b.awaitEnd(ended)
	b.locked(func() bool { b.rmIdentifier++; return true })
	b.send(&yarnpb.NodeHeartbeatResponse{NodeAction: yarnpb.NodeAction_RESYNC.Enum()})
	again := b.registrations[1]
	if len(again.ContainerStatuses) != 2 || len(again.RunningApplications) != 1 {
		t.Fatalf("the registration has %v", again)
	}
	for _, report := range again.ContainerStatuses {
		if isRunning := report.ContainerId.ID() == running; isRunning != (report.GetContainerState() == yarnpb.ContainerState_C_RUNNING) ||
			!isRunning && report.GetContainerExitStatus() != 4 || report.Resource.GetMemory() != 256 {
			t.Errorf("reported %v", report)
		}
	}
	fails(t, j.try(j.task("true")), "previous ResourceManager")
	b.release(running)
	b.expectEnd(running, 0)
}

func TestShutdownOrderAndFailover(t *testing.T) {
	b := newBench(t, nil, func(b *bench) {
		c := b.options.Conf
		const key = "yarn.resourcemanager.resource-tracker.address"
		standby := prepareBench(b.TB, nil)
		standby.locked(func() bool { standby.standby = true; return true })
		c.Set("yarn.resourcemanager.ha.enabled", "true")
		c.Set("yarn.resourcemanager.ha.rm-ids", "a,b")
		c.Set(key+".a", standby.options.Conf.String(key, ""))
		c.Set(key+".b", c.String(key, ""))
	})
	b.locked(func() bool {
		b.replies = append(b.replies, &yarnpb.NodeHeartbeatResponse{NodeAction: yarnpb.NodeAction_SHUTDOWN.Enum()})
		return true
	})
	b.nm.hurry()
	<-b.nm.Done()
	must(t, b.nm.Close())
	if b.locked(func() bool { return b.unregistered }) {
		t.Error("a dismissed node has unregistered, which would make it SHUTDOWN and not DECOMMISSIONED")
	}
}

func TestStartWaitsForMemoryAndGPUs(t *testing.T) {
	b := newBench(t, keys{"yarn.resource-types": resource.GPUName, gpuPrefix + "allowed-gpu-devices": "2:2,5:5"})
	j := b.job(1, "alice")
	sized := func(command string, memoryMB, gpus int64) *task {
		task := j.task(command)
		task.grant.Resource = yarnpb.NewResource(resource.Vector{memoryMB, 1, gpus}, b.nm.types)
		return task
	}
	if offered, _ := b.registrations[0].Resource.Vector(b.nm.types); offered[2] != 2 {
		t.Errorf("the node offers %v", offered)
	}
	const show = `echo gpus=\${CUDA_VISIBLE_DEVICES-unset}.`
	holder := j.hold(sized(show+"; "+untilReleased, 3000, 1))
	contains(t, j.output(sized(show, 100, 0)), "gpus=.")
	contains(t, j.output(sized(show, 100, 1)), "gpus=5.")
	released := "test -e " + b.logFile(holder, "release")
	needsMemory, needsGPUs := j.start(sized(released, 3000, 0)), j.start(sized(released+" && "+show, 100, 2))
	j.output(sized("true", 100, 0))
	b.release(holder)
	b.expectEnd(needsMemory, 0)
	b.expectEnd(needsGPUs, 0)
	contains(t, testkit.Read(t, b.logFile(needsGPUs, "stdout")), "gpus=2,5.")
	contains(t, b.expectEnd(j.start(sized("true", 100, 3)), cluster.ExitAborted), "needs 3 GPUs")
}

// hog holds the given amount of memory until released.
func hog(megabytes int) string {
	return fmt.Sprintf(`{ head -c %dM /dev/zero; { %s; } >><LOG_DIR>/stdout; } | tail -c 1G >/dev/null`, megabytes, untilReleased)
}

func forEachEnforcement(t *testing.T, test func(t *testing.T, b *bench)) {
	testkit.NeedLinux(t)
	for _, mode := range []string{"off", "auto"} {
		t.Run("cgroups "+mode, func(t *testing.T) {
			b := newBench(t, keys{cgroupsKey: mode})
			if mode == "auto" && b.nm.isolator.cgroups == nil {
				t.Skip("this process cannot create cgroups")
			}
			test(t, b)
		})
	}
}

func TestMemoryLimit(t *testing.T) {
	forEachEnforcement(t, func(t *testing.T, b *bench) {
		j := b.job(1, "alice")
		over, within := j.task(hog(100)), j.task(hog(40))
		over.grant.Resource = size(32)
		j.hold(within)
		contains(t, b.expectEnd(j.start(over), cluster.ExitPhysicalMemory), "of 32 MB physical memory used")
		b.until("the use is reported", func() bool {
			status := b.last.NodeStatus
			return status.ContainersUtilization.GetPmem() >= 39 && status.ContainersUtilization.GetPmem() < 70 && status.NodeUtilization.GetPmem() > 40
		})
		group := b.nm.containers.find(within.id).cgroup.Load()
		b.release(within.id)
		b.expectEnd(within.id, 0)
		if group != nil {
			eventually(t, "the cgroups are gone", func() bool { return !testkit.Exists(filepath.Dir(group.Memory)) })
		}
	})
}

func TestResize(t *testing.T) {
	forEachEnforcement(t, func(t *testing.T, b *bench) {
		j := b.job(1, "alice")
		task := j.task("echo waiting; until [ -e <LOG_DIR>/grow ]; do sleep 0.02; done; " + hog(60))
		task.grant.Resource = size(32)
		j.hold(task)
		update := func(version int32, memoryMB int64) *yarnpb.Token {
			task.grant.Version, task.grant.Resource = &version, size(memoryMB)
			return b.sign(task.grant)
		}
		request := &yarnpb.ContainerUpdateRequest{UpdateContainerToken: []*yarnpb.Token{update(1, 200)}}
		response, err := ipc.Call(t.Context(), j.client, yarnpb.UpdateContainer, request)
		must(t, firstFailure(response.GetFailedRequests(), err))
		response, err = ipc.Call(t.Context(), j.client, yarnpb.UpdateContainer, request)
		fails(t, firstFailure(response.GetFailedRequests(), err), "already has version 1")
		testkit.Write(t, b.logFile(task.id, "grow"), "")
		b.until("the container has grown", func() bool {
			return len(b.increased) == 1 && b.increased[0].Resource.GetMemory() == 200 && b.last.NodeStatus.ContainersUtilization.GetPmem() >= 59
		})
		b.send(&yarnpb.NodeHeartbeatResponse{ContainersToUpdate: []*yarnpb.Container{{Id: task.grant.ContainerId, ContainerToken: update(2, 32)}}})
		b.expectEnd(task.id, cluster.ExitPhysicalMemory)
	})
}

func TestSignals(t *testing.T) {
	b := newBench(t, nil)
	j := b.job(1, "alice")
	graceful, forceful := j.hold(j.task("trap 'exit 9' TERM; "+untilReleased)), j.hold(j.task(untilReleased))
	eventually(t, "the helper has recorded the process", func() bool {
		request := &yarnpb.SignalContainerRequest{ContainerId: yarnpb.NewContainerID(graceful), Command: yarnpb.SignalContainerCommand_GRACEFUL_SHUTDOWN.Enum()}
		_, err := ipc.Call(t.Context(), j.client, yarnpb.SignalToContainerOnNode, request)
		return err == nil
	})
	b.expectEnd(graceful, 9)
	b.send(&yarnpb.NodeHeartbeatResponse{ContainersToSignal: []*yarnpb.SignalContainerRequest{
		{ContainerId: yarnpb.NewContainerID(forceful), Command: yarnpb.SignalContainerCommand_FORCEFUL_SHUTDOWN.Enum()},
	}})
	contains(t, b.expectEnd(forceful, 137), "Killed by external signal")
}

func TestRetryInPlace(t *testing.T) {
	b := newBench(t, keys{prefix + "container-retry-minimum-interval-ms": "0"})
	j := b.job(1, "alice")
	for code, wantRuns := range map[int32]int{7: 3, 8: 1} {
		task := j.task(fmt.Sprintf("echo >><LOG_DIR>/runs; exit %d", code))
		task.context.ContainerRetryContext = &yarnpb.ContainerRetryContext{
			RetryPolicy: yarnpb.ContainerRetryPolicy_RETRY_ON_SPECIFIC_ERROR_CODES.Enum(), ErrorCodes: []int32{7}, MaxRetries: new(int32(2)),
		}
		b.expectEnd(j.start(task), code)
		if runs := len(testkit.Read(t, b.logFile(task.id, "runs"))); runs != wantRuns {
			t.Errorf("exit code %d: %d runs", code, runs)
		}
	}
}

func TestLogSizeLimit(t *testing.T) {
	const monitor = prefix + "container-log-monitor."
	b := newBench(t, keys{monitor + "enable": "true", monitor + "interval-ms": "10", monitor + "dir-size-limit-bytes": "50000"})
	j := b.job(1, "alice")
	contains(t, b.expectEnd(j.start(j.task("head -c 60000 /dev/zero; "+untilReleased)), cluster.ExitExcessLogs), "the limit is 50000")
}

func TestNodesInOneProcessStayApart(t *testing.T) {
	first := newBench(t, keys{prefix + "resource.memory-mb": "-1"}, func(b *bench) { b.options.Nodes = 2 })
	options := first.options
	_, err := Start(options)
	fails(t, err, "another NodeManager is using")
	options.Index = 1
	second, err := Start(options)
	must(t, err)
	defer second.Close()
	if second.ID() == first.nm.ID() || 2*second.configured[resource.Memory] > second.physical[resource.Memory] {
		t.Errorf("%s has %v", second.ID(), second.configured)
	}
	if _, err := os.Stat(options.DataDir + "/node2/state/node"); err != nil {
		t.Error(err)
	}
}

// BenchmarkContainer times a container from the start call to its end, which is when the heartbeat leaves.
func BenchmarkContainer(t *testing.B) {
	b := newBench(t, keys{cgroupsKey: "auto", prefix + "container-monitor.interval-ms": "1000"}, func(b *bench) { b.options.Log = slog.New(slog.DiscardHandler) })
	j := b.job(1, "alice")
	for t.Loop() {
		id := j.start(j.task(":"))
		<-b.nm.containers.find(id).ended
		b.locked(func() bool {
			b.replies = append(b.replies, &yarnpb.NodeHeartbeatResponse{ContainersToBeRemovedFromNm: containerIDs(id)})
			return true
		})
	}
}
