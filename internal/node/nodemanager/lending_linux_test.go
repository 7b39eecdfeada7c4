package nodemanager

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/clew-project/clew/internal/base/testkit"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/node/cgroup"
)

// These tests run in whichever version of cgroups the machine has. Those in test/vm run them under version 2.

// lendingBench is a node of 1 GB that can lend, and a job on it.
func lendingBench(t *testing.T, site keys, options ...func(*bench)) (*bench, *job) {
	t.Helper()
	all := keys{cgroupsKey: "auto", prefix + "resource.memory-mb": "1024", busyKey: "100"}
	maps.Copy(all, site)
	b := newBench(t, all, options...)
	if b.nm.lender.unfit != nil {
		if os.Getenv(enclosedVariable) != "" {
			t.Fatal(b.nm.lender.unfit)
		}
		t.Skip("this node cannot lend:", b.nm.lender.unfit)
	}
	return b, b.job(1, "alice")
}

func (j *job) regular(sizeMB int64, command string) *task {
	t := j.task(command)
	t.grant.Resource = size(sizeMB)
	return t
}

func (j *job) extra(sizeMB int64, command string) *task {
	t := j.regular(sizeMB, command)
	t.grant.ExecutionType = yarnpb.ExecutionType_OPPORTUNISTIC.Enum()
	return t
}

func (b *bench) promote(t *task) {
	b.Helper()
	grant := proto.CloneOf(t.grant)
	grant.ExecutionType = yarnpb.ExecutionType_GUARANTEED.Enum()
	update := &yarnpb.Container{Id: t.grant.ContainerId, ContainerToken: b.sign(grant)}
	b.send(&yarnpb.NodeHeartbeatResponse{ContainersToUpdate: []*yarnpb.Container{update}})
}

func (b *bench) expectEvicted(id ids.Container) string {
	b.Helper()
	why := b.expectEnd(id, cluster.ExitPreempted)
	if !b.awaitEnd(id).GetEvicted() {
		b.Errorf("%s is not marked as evicted", id)
	}
	return why
}

func (b *bench) finishWell(containers ...ids.Container) {
	b.Helper()
	for _, id := range containers {
		b.release(id)
		b.expectEnd(id, 0)
	}
}

// awaitGrown waits until a container has taken its second helping, or has ended.
func (b *bench) awaitGrown(id ids.Container) {
	b.Helper()
	eventually(b, id.String()+" has grown", func() bool {
		text, _ := os.ReadFile(b.logFile(id, "stdout"))
		members, _ := filepath.Glob(filepath.Join(b.options.DataDir, "state", id.String()))
		ended := len(members) == 0 || strings.Contains(testkit.Read(b, members[0]), `"exit"`)
		return strings.Count(string(text), "took") == 2 || ended
	})
}

func (b *bench) awaitWord(state yarnpb.LendingState) (word *yarnpb.NodeLending) {
	b.Helper()
	b.until("the node's word is "+state.String(), func() bool {
		word = b.last.GetNodeStatus().GetLending()
		return word != nil && word.GetState() == state
	})
	return word
}

func (b *bench) groupOf(id ids.Container) *cgroup.Group {
	return b.nm.containers.find(id).cgroup.Load()
}

// standing returns the OOM scores of a container's processes, and whether it has the least CPU weight.
func (b *bench) standing(id ids.Container) string {
	group := b.groupOf(id)
	scores := map[string]bool{}
	for pid := range strings.FieldsSeq(testkit.Read(b, group.Memory+"/cgroup.procs")) {
		score, err := os.ReadFile("/proc/" + pid + "/oom_score_adj")
		if err == nil {
			scores[strings.TrimSpace(string(score))] = true
		}
	}
	if group.V2 {
		return fmt.Sprint(scores, testkit.Read(b, group.CPU+"/cpu.idle") == "1\n")
	}
	return fmt.Sprint(scores, testkit.Read(b, group.CPU+"/cpu.shares") == "2\n")
}

func (b *bench) awaitStanding(id ids.Container, extra bool) {
	b.Helper()
	want := fmt.Sprintf("map[%d:true] false", cgroup.OwnScore())
	if extra {
		want = "map[1000:true] true"
	}
	eventually(b, id.String()+" stands at "+want, func() bool { return b.standing(id) == want })
}

// ceilingMB returns the limit on the group's parent, or 0 if there is none.
func ceilingMB(t testing.TB, group *cgroup.Group) int64 {
	file := "/memory.limit_in_bytes"
	if group.V2 {
		file = "/memory.max"
	}
	bytes, _ := strconv.ParseInt(strings.TrimSpace(testkit.Read(t, filepath.Dir(group.Memory)+file)), 10, 64)
	if bytes > 1<<60 {
		return 0
	}
	return bytes >> 20
}

func TestLendingAndPromotion(t *testing.T) {
	b, j := lendingBench(t, nil)
	if word := b.awaitWord(yarnpb.LendingState_LENDS); word.GetMemoryMb() != 1024 {
		t.Errorf("the node's word is %v", word)
	}
	owner := j.hold(j.regular(1024, untilReleased))
	group := b.groupOf(owner)
	if ceiling := ceilingMB(t, group); ceiling != 0 {
		t.Errorf("with no extra container there is a ceiling of %d MB", ceiling)
	}
	task := j.extra(1024, "setsid sleep 1000 & "+untilReleased)
	j.hold(task)
	b.awaitStanding(task.id, true)
	b.awaitStanding(owner, false)
	helper := b.nm.containers.find(task.id).process.Load().HelperPID()
	eventually(t, "the helper has its own score again", func() bool {
		return testkit.Read(t, fmt.Sprintf("/proc/%d/oom_score_adj", helper)) == fmt.Sprintln(cgroup.OwnScore())
	})
	if ceiling := ceilingMB(t, group); ceiling < 1024 || ceiling > 2048 {
		t.Errorf("the ceiling is %d MB", ceiling)
	}
	for path, want := range map[string]string{
		"/node":                  "on lent memory",
		"/metrics":               "clew_nm_extra_containers 1\n",
		"/ws/v1/node/info":       `"lentMB":1024`,
		"/ws/v1/node/containers": `"executionType":"OPPORTUNISTIC"`,
	} {
		_, body := b.get(path + "?user.name=alice")
		contains(t, body, want)
	}

	b.crash()
	b.startNode()
	b.awaitStanding(task.id, true)
	contains(t, b.awaitWord(yarnpb.LendingState_BACKING_OFF).GetReason(), "restarted")
	b.finishWell(owner)
	b.promote(task)
	b.promote(task)
	b.awaitStanding(task.id, false)
	eventually(t, "the ceiling is lifted", func() bool { return ceilingMB(t, group) == 0 })
	b.crash()
	b.startNode()
	if b.nm.containers.infoByID(task.id).extra() {
		t.Error("the promotion was not stored")
	}
	b.finishWell(task.id)
}

// A container loses its cgroup a moment before it has ended. That does not put it outside the node's.
func TestLendingOutlastsAnInheritedContainer(t *testing.T) {
	b, j := lendingBench(t, nil)
	id := j.hold(j.regular(256, untilReleased))
	b.crash()
	b.startNode()
	group := b.nm.containers.find(id).cgroup.Swap(nil)
	must(t, b.nm.lender.cannotEnforce())
	b.nm.containers.find(id).cgroup.Store(group)
	b.finishWell(id)
}

func TestLendingWaitsForContainersOutsideTheCgroup(t *testing.T) {
	b, j := lendingBench(t, nil)
	b.crash()
	b.options.Conf.Set(cgroupsKey, "off")
	b.startNode()
	id := j.hold(j.regular(256, untilReleased))
	b.crash()
	b.options.Conf.Set(cgroupsKey, "auto")
	b.startNode()
	b.until("the node says why it cannot lend", func() bool {
		return strings.Contains(b.last.GetNodeStatus().GetLending().GetReason(), "before its restart")
	})
	b.finishWell(id)
	b.until("the node can enforce", func() bool {
		return b.last.NodeStatus.Lending.GetState() != yarnpb.LendingState_CANNOT_ENFORCE
	})
}

func TestUseOfTheNodeFallsWithAContainersEnd(t *testing.T) {
	b, j := lendingBench(t, keys{prefix + "container-monitor.interval-ms": "1000"})
	id := j.hold(j.regular(512, holding(200)))
	b.awaitUse(id, "it is measured", func(u *yarnpb.ContainerUse) bool { return u.GetMemoryMb() >= 200 })
	b.until("the node counts it", func() bool { return b.last.NodeStatus.Lending.GetUsedMb() >= 200 })
	b.finishWell(id)
	between(t, "the node's use", b.nm.lender.currentWord().GetUsedMb(), 0, 50)
}

func TestPromotionAheadOfTheStart(t *testing.T) {
	b, j := lendingBench(t, nil)
	task := j.extra(512, untilReleased)
	b.promote(task)
	j.hold(task)
	b.awaitStanding(task.id, false)
	b.finishWell(task.id)
}

func TestExtraContainerOfAnotherUser(t *testing.T) {
	testkit.NeedRoot(t)
	b, j := lendingBench(t, nil, asCluster)
	task := j.extra(512, "id -u; "+untilReleased)
	j.hold(task)
	if strings.HasPrefix(testkit.Read(t, b.logFile(task.id, "stdout")), "0\n") {
		t.Fatal("it runs as root")
	}
	b.awaitStanding(task.id, true)
	b.promote(task)
	b.awaitStanding(task.id, false)
	b.finishWell(task.id)
}

func TestTheCheapestIsEvicted(t *testing.T) {
	b, j := lendingBench(t, nil)
	old := j.hold(j.extra(512, holding(280)))
	young := j.extra(512, "trap '' TERM; "+holding(280))
	j.hold(young)
	owner := j.start(j.regular(1024, creeping(420)))
	contains(t, b.expectEvicted(young.id), "ran on lent memory")
	b.awaitWord(yarnpb.LendingState_BACKING_OFF)
	b.promote(young)
	b.finishWell(owner, old)
}

func TestNoRoomForAnExtraContainer(t *testing.T) {
	b, j := lendingBench(t, nil)
	owner := j.hold(j.regular(1024, holding(960)))
	b.awaitWord(yarnpb.LendingState_MEMORY_PRESSURE)
	id := j.start(j.extra(512, "true"))
	contains(t, b.expectEvicted(id), "of the node's 1024 MB") // the guard may come before the refusal
	if b.awaitEnd(id).Use != nil {
		t.Error("it was launched")
	}
	b.finishWell(owner)
	b.awaitWord(yarnpb.LendingState_LENDS)
}

// Version 1 refuses a limit on memory that is above the one on memory and swap together.
func TestNodeThatCannotSetItsCeilingPauses(t *testing.T) {
	b, j := lendingBench(t, nil)
	owner := j.hold(j.regular(128, untilReleased))
	parent := filepath.Dir(b.groupOf(owner).Memory)
	for _, file := range []string{"memory.limit_in_bytes", "memory.memsw.limit_in_bytes"} {
		err := os.WriteFile(filepath.Join(parent, file), []byte("256M"), 0)
		if err != nil {
			t.Skip("there is no limit of version 1 on swap:", err)
		}
	}
	contains(t, b.expectEvicted(j.start(j.extra(64, "true"))), "did not start it")
	contains(t, b.nm.lender.currentWord().GetReason(), "failed to limit")
	b.finishWell(owner)
}

func TestCacheEvictsNobody(t *testing.T) {
	b, j := lendingBench(t, keys{prefix + "resource.memory-mb": "256"})
	needDisk(t, b.dir)
	extra := j.hold(j.extra(256, holding(64)))
	j.output(j.regular(256, "dd if=/dev/zero of=big bs=1M count=400 oflag=dsync"))
	b.finishWell(extra)
}

func TestExtraContainerOverItsOwnSize(t *testing.T) {
	b, j := lendingBench(t, nil)
	id := j.start(j.extra(256, holding(400)))
	b.expectEnd(id, cluster.ExitPhysicalMemory)
	if b.awaitEnd(id).GetEvicted() {
		t.Error("it is marked as evicted")
	}
}

// outgrowWhileDown has an owner fill the node beside small extra containers, with no NodeManager.
func outgrowWhileDown(t *testing.T, extraCommand string) {
	b, j := lendingBench(t, nil)
	needDisk(t, b.dir)
	signal := b.dir + "/go"
	owner := j.hold(j.regular(1024, growing(16, 950, signal)))
	extras := map[ids.Container]*cgroup.Group{}
	for range 3 {
		id := j.hold(j.extra(128, extraCommand))
		extras[id] = b.groupOf(id)
	}
	group := b.groupOf(owner)
	b.crash()
	testkit.Write(t, signal, "")
	b.awaitGrown(owner)
	if !group.V2 { // as if it was the machine that ran out, which leaves no such count
		testkit.Write(t, filepath.Dir(group.Memory)+"/memory.failcnt", "0")
	}
	b.release(owner) // so that the next NodeManager has no cause of its own to evict
	eventually(t, "the owner has ended", func() bool { return group.HeldBytes() < 100<<20 })
	maps.DeleteFunc(extras, func(_ ids.Container, extra *cgroup.Group) bool {
		killed, _ := extra.OutOfMemory()
		return !killed
	})
	if len(extras) == 0 {
		t.Error("the kernel killed no extra container")
	}
	b.startNode()
	b.expectEnd(owner, 0)
	for id := range extras {
		contains(t, b.expectEvicted(id), "the kernel took that back")
	}
}

// The kernel must prefer a small extra container to a regular one that fills the node.
func TestKernelEvictsWhileTheNodeIsDown(t *testing.T) {
	outgrowWhileDown(t, holding(80)+"; sleep 1000")
}

// An extra container that is full of cache has not outgrown its size, however late the node learns of the kill.
func TestKernelEvictsAContainerFullOfCache(t *testing.T) {
	outgrowWhileDown(t, "dd if=/dev/zero of=big bs=1M count=140 oflag=dsync 2>&-; "+holding(72))
}

// surge has two owners and four extra containers grow to their full sizes at once.
func surge(t *testing.T, b *bench, j *job, ownerMB int) {
	signal := filepath.Join(t.TempDir(), "go")
	var owners, extras []ids.Container
	for range 2 {
		owners = append(owners, j.hold(j.regular(int64(ownerMB), growing(8, ownerMB-32, signal))))
	}
	for range 4 {
		extras = append(extras, j.hold(j.extra(512, growing(100, 380, signal))))
		time.Sleep(foresight) // or the starts would be taken for the surge
	}
	testkit.Write(t, signal, "")
	for _, id := range owners {
		b.awaitGrown(id)
		t.Log(strings.Split(testkit.Read(t, b.logFile(id, "stdout")), "\n")[1])
	}
	for _, id := range extras {
		b.expectEvicted(id)
	}
	b.finishWell(owners...)
}

func TestSuddenGrowth(t *testing.T) {
	b, j := lendingBench(t, nil)
	surge(t, b, j, 512)
}

// enclosedVariable is set for a test that runs in a cgroup of enclosedMB, with nothing else.
const (
	enclosedVariable = "CLEW_TEST_ENCLOSED"
	enclosedMB       = 1152
)

// The cgroup around the NodeManager has less memory than the node claims, and is shared with the daemon itself.
func TestSuddenGrowthInAnEnclosingCgroup(t *testing.T) {
	if os.Getenv(enclosedVariable) == "" {
		runEnclosed(t)
		return
	}
	b, j := lendingBench(t, keys{prefix + "resource.memory-mb": "4096"})
	if word := b.awaitWord(yarnpb.LendingState_LENDS); word.GetMemoryMb() > enclosedMB-daemonReserveMB {
		t.Errorf("the node's word is %v", word)
	}
	surge(t, b, j, 512)
}

func runEnclosed(t *testing.T) {
	tree, err := cgroup.Open(fmt.Sprint("clew-test-", os.Getpid()), 0)
	if err != nil || tree.CheckLending() != nil || cgroup.OwnScore() > 0 {
		t.Skip("this process cannot make a node that lends")
	}
	defer tree.Prune()
	group, err := tree.Create("enclosure", cgroup.Limits{MemoryBytes: enclosedMB << 20})
	must(t, err)
	defer func() {
		_ = os.Remove(group.Memory + "/clew-daemon")
		must(t, group.Remove())
	}()
	if group.V2 { // as a service's cgroup has it
		testkit.Write(t, group.Memory+"/memory.oom.group", "0")
	}
	command := exec.Command("/bin/sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`,
		group.Memory, testBinary(), "-test.v", "-test.run", "^"+t.Name()+"$")
	command.Env = append(os.Environ(), enclosedVariable+"=1")
	output, err := command.CombinedOutput()
	t.Log(string(output))
	must(t, err)
}

func TestCPUBoundContainersStopLending(t *testing.T) {
	b, j := lendingBench(t, keys{busyKey: "90"})
	spinners := strings.Repeat("(while :; do :; done) & ", 2*runtime.NumCPU())
	busy := j.hold(j.regular(256, spinners+untilReleased))
	if group := b.groupOf(busy); !group.V2 { // so that the containers get their share beside other tests
		testkit.Write(t, filepath.Dir(group.CPU)+"/cpu.shares", "32768")
	}
	b.awaitWord(yarnpb.LendingState_CPU_PRESSURE)
	b.finishWell(busy)
	b.awaitWord(yarnpb.LendingState_LENDS)
}

func TestNodeThatCannotEnforce(t *testing.T) {
	for reason, site := range map[string]keys{
		"cgroups is off": {cgroupsKey: "off"},
		"pmem-check":     {cgroupsKey: "auto", prefix + "pmem-check-enabled": "false"},
	} {
		b := newBench(t, site)
		word := b.awaitWord(yarnpb.LendingState_CANNOT_ENFORCE)
		contains(t, word.GetReason(), reason)
		for _, path := range []string{"/node", "/ws/v1/node/info"} {
			_, body := b.get(path)
			contains(t, body, reason)
		}
		_, body := b.get("/metrics")
		contains(t, body, `clew_nm_lending{state="cannot_enforce"} 1`)
		site[lendingModeKey] = "on"
		contains(t, fmt.Sprint(CheckSettings(conf.Of(site))), "lends nothing", reason)
		j := b.job(1, "alice")
		unclaimed := j.hold(j.extra(2048, untilReleased))
		owner := j.hold(j.regular(4096, untilReleased))
		b.expectEvicted(unclaimed)
		contains(t, b.expectEvicted(j.start(j.extra(64, "true"))), "lends nothing")
		b.finishWell(owner)
	}
}
