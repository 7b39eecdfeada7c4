//go:build linux

package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/test/play"
	"github.com/clew-project/clew/test/rig"
)

// A measurer starts a cluster from config, measures it, and stops it.
type measurer func(config rig.Config) ([]figure, error)

// A benchCase is one thing measured on each of several sides.
type benchCase struct {
	name, about string
	// headline lists the sides of the headline set.
	headline []side
	// configs holds a configuration for each side that the case has.
	configs map[side]rig.Config
	measure measurer
}

// A side is an implementation with one choice of settings.
type side string

const (
	clewSide    side = "clew"
	defaultSide side = "default" // Hadoop as it comes
	tunedSide   side = "tuned"   // Hadoop at its best
	batchedSide side = "batched" // Capacity's other tuning: many containers a heartbeat, in place of asynchronous scheduling
)

var (
	allSides      = []side{clewSide, defaultSide, tunedSide, batchedSide, offSide, doubledSide}
	withDefault   = []side{clewSide, defaultSide}
	withTuned     = []side{clewSide, tunedSide}
	withBatched   = []side{clewSide, batchedSide} // Asynchronous scheduling does badly with small asks.
	withBothKinds = []side{clewSide, defaultSide, tunedSide}
)

const (
	teams      = 50
	backlog    = 1024 // containers that each application keeps asking for
	steadyRate = 2000 // containers a second
)

var (
	slot      = play.Size(slotMB, 1)
	saturated = workload{nodes: 1000, slots: 256, apps: 1000, owner: inTeamQueues, asks: plainAsks(backlog)}
	steady    = saturated.with(func(w *workload) { w.asks = plainAsks(int32(steadyRate / w.apps)) })
	fewNodes  = saturated.with(func(w *workload) { w.nodes, w.slots = 100, 2560 })
	manyNodes = saturated.with(func(w *workload) { w.nodes, w.slots = 10000, 32 })
	vast      = steady.with(func(w *workload) { w.nodes, w.slots = 15000, 32 })
	limited   = saturated.with(func(w *workload) { w.apps, w.owner, w.asks, w.label = 2000, inLeaves(1000), labelledAsks, label })
	perUser   = saturated.with(func(w *workload) { w.owner = inOwnQueue })
	crowded   = saturated.with(func(w *workload) { w.apps, w.owner = 5000, inLeaves(teams) })
	shaped    = saturated.with(func(w *workload) { w.slots, w.meanSlots, w.asks = 1024, 8, shapedAsks })
	tiny      = workload{nodes: 10, slots: 50, apps: teams, owner: inTeamQueues}
	filled    = workload{nodes: 5000, slots: 16, apps: 1000, owner: inTeamQueues}
	local     = saturated.with(func(w *workload) { w.asks = localAsks })
)

func allCases() []benchCase {
	plain := queueTree(teams, nil, "")
	borrowing := queueTree(teams, rig.Props{"user-limit-factor": "50"}, "")
	drf := rig.Props{"resource-calculator": rig.DominantCalculator}
	userLimits := rig.Props{"minimum-user-limit-percent": "1", "user-limit-factor": "1", "maximum-applications": "10000"}
	return []benchCase{
		{"fifo", "FIFO; 1,000 nodes, 1,000 applications", withDefault, fifo(), throughput(saturated)},
		{"capacity", "Capacity; 1,000 nodes, 1,000 applications, 50 queues", withBothKinds, capacity(plain), throughput(saturated)},
		{"fair", "Fair; 1,000 nodes, 1,000 applications, 50 queues", withTuned, fair(teams), throughput(saturated)},
		{"limits", "Capacity with user limits, DRF and labels; 1,000 queues, 2,000 users", withBatched, bestOnly(capacity(queueTree(1000, userLimits, label).With(drf))), throughput(limited)},
		{"fair-users", "Fair; 1,000 per-user queues", withTuned, fair(0), throughput(perUser)},
		{"capacity-100", "Capacity; 100 nodes", withTuned, capacity(plain), throughput(fewNodes)},
		{"capacity-10000", "Capacity; 10,000 nodes", withTuned, capacity(plain), throughput(manyNodes)},
		{"fair-100", "Fair; 100 nodes", nil, fair(teams), throughput(fewNodes)},
		{"fair-10000", "Fair; 10,000 nodes", nil, fair(teams), throughput(manyNodes)},
		{"users", "Capacity; 5,000 users at their limits", nil, bestOnly(capacity(queueTree(teams, userLimits, ""))), throughput(crowded)},
		{"shapes", "Capacity with DRF; 64 request shapes", nil, bestOnly(capacity(plain.With(drf))), throughput(shaped)},
		{"locality", "Capacity; each ask names 32 hosts", nil, bestOnly(capacity(plain)), throughput(local)},
		{"monitor", "Capacity with preemption on; containers end before any is killed", nil, bestOnly(withSettings(monitorOn, capacity(plain))), throughput(saturated)},
		{"preemption", "Capacity; 25 queues take back half of 1,000 nodes", nil, withSettings(promptPreemption, capacity(borrowing)), takeBack},
		{"heartbeats", "Capacity at 2,000 containers/s; 15,000 nodes", nil, only(batchedSide, capacity(plain)), heartbeats},
		{"latency", "Capacity at 2,000 containers/s, with room free", withBatched, bestOnly(capacity(plain)), latency},
		{"memory", "Capacity at 2,000 containers/s", withBatched, only(batchedSide, capacity(plain)), onSmallestHeap(96, steadyMemory)},
		{"node-memory", "One NodeManager with 50 containers", nil, only(tunedSide, nodeSides()), onSmallestHeap(24, nodeMemory)},
		{"idle", "One ResourceManager and one NodeManager, idle", withTuned, only(tunedSide, realNodes(1)), onSmallestHeap(24, idleMemory)},
		{"burst", "10,000 submissions at once", nil, only(defaultSide, capacity(plain.With(rig.Props{"maximum-applications": "100000"}))), burst(10000)},
		{"rest", "REST lists; 5,000 nodes, 10,000 applications", nil, only(tunedSide, withManyApps(plain)), rest},
		{"small", "Commands and pages; 10 nodes, 100 applications", nil, only(batchedSide, withManyApps(plain)), interfaces(tiny, 100)},
		{"large", "Commands and pages; 5,000 nodes, 10,000 applications", nil, only(batchedSide, withManyApps(plain)), interfaces(filled, restApps)},
		{"observe", "`clew observe` beside Hadoop; 1,000 nodes, 1,000 applications", nil,
			map[side]rig.Config{batchedSide: capacity(plain)[batchedSide]}, observer},
		{
			"hadoop-why", "`clew why` and `yarn application -list`, both on Hadoop's RM; 1,000 nodes, 1,000 applications",
			nil, map[side]rig.Config{batchedSide: capacity(plain)[batchedSide]}, whyOnHadoop,
		},
		{"logs", "`clew logs` and `yarn logs`, on aggregated logs", nil, only(defaultSide, realNodes(1)), logs},
		{"refresh", "A changed file of 5,000 queues", nil, only(defaultSide, capacity(queueTree(5000, nil, ""))), refresh(5000)},
		{"restart", "`kill -9` and a new start; 1,000 nodes, 1,000 applications", withDefault, recoverySides(capacity(plain)), restart},
		{"failover", "`kill -9` of the active one of a pair; 1,000 nodes, 1,000 applications", withDefault, recoverySides(capacity(plain)), failover},
		{"swap", "`kill -9` of Hadoop's, then an import or a restart; 1,000 running and 10,000 finished applications",
			nil, swapSides(capacity(plain)), swap},
		{"start", "Each daemon's start", withDefault, only(defaultSide, realNodes(1)), startUp},
		{"shell", "Four `hostname`s, each side's own distributed shell", withBothKinds, realNodes(2), smallJob},
		{"launch", "One NodeManager starting `echo`", nil, nodeSides(), launch},
		{"shuffle", "One NodeManager serving 256 KB partitions to 8 reducers", nil, nodeSides(), shuffle},
		{"spark-shuffle", "Spark's client fetching from one NodeManager, or from Spark's own service", nil,
			sparkShuffleSides(), sparkShuffle},
		{"spark", "A small PySpark job, two executors", nil, realNodes(2), sparkJob},
		{"spark-upload", "The same, uploading Spark's jars as it does by default", nil, realNodes(2), uploadingSparkJob},
		{"mapreduce", "The `pi` example, four maps", nil, realNodes(2), mapReduceJob},
		{"advised-spark", "A PySpark job at Spark's default sizes, and at those that `clew waste` advises", nil,
			advisedSides(), advisedSpark},
		{"advised-mapreduce", "The `wordcount` example, likewise", nil, advisedSides(), advisedMapReduce},
		{"reporting", "The `capacity` load, with and without each container's use in the heartbeats", nil,
			map[side]rig.Config{clewSide: capacity(plain)[clewSide]}, reportingCost},
		{"what-if", "The `capacity` load, while the What if page replays it", nil,
			map[side]rig.Config{clewSide: capacity(plain)[clewSide]}, whatIfCost},
		{"growth", "The scheduler alone: cost of a grant, against that at 1,000 nodes, 1,000 applications and 50 queues", nil, map[side]rig.Config{clewSide: {RM: rig.Clew}}, growth},
	}
}

func (w workload) with(change func(*workload)) workload {
	change(&w)
	return w
}

func inTeamQueues(app int) (user, queue string) { return leafName(app % teams), leafName(app % teams) }

func inOwnQueue(app int) (user, queue string) { return fmt.Sprint("user", app), "default" }

func inLeaves(count int) func(int) (user, queue string) {
	return func(app int) (string, string) { return fmt.Sprint("user", app), leafName(app % count) }
}

func leafName(index int) string { return fmt.Sprint("q", index) }

func plainAsks(count int32) func(int) []*yarnpb.ResourceRequest {
	return func(int) []*yarnpb.ResourceRequest { return []*yarnpb.ResourceRequest{play.Ask(1, count, slot)} }
}

const label = "fast"

func labelledAsks(int) []*yarnpb.ResourceRequest {
	labelled := play.Ask(2, backlog, slot)
	labelled.NodeLabelExpression = new(label)
	return []*yarnpb.ResourceRequest{play.Ask(1, backlog, slot), labelled}
}

// shapedAsks gives each application four of 16 memory sizes by 4 vcore counts.
func shapedAsks(app int) (asks []*yarnpb.ResourceRequest) {
	for priority := range 4 {
		shape := (app + 17*priority) % 64
		asks = append(asks, play.Ask(int32(priority), backlog/8, play.Size(int64(shape%16+1)*slotMB, int32(shape/16+1))))
	}
	return asks
}

// localAsks are like those of MapReduce's map tasks: hosts, their rack, and the total.
func localAsks(app int) []*yarnpb.ResourceRequest {
	const hosts = 32
	at := func(place string, count int32) *yarnpb.ResourceRequest {
		ask := play.Ask(1, count, slot)
		ask.ResourceName = &place
		return ask
	}
	asks := []*yarnpb.ResourceRequest{at("*", backlog), at("/default-rack", backlog)}
	for i := range hosts {
		asks = append(asks, at(play.NodeID((app*7+i*31)%1000).Host, 3*backlog/hosts))
	}
	return asks
}

// queueTree returns equal leaves, under parents of 50 if there are more than that, with equal shares of partition too.
func queueTree(leaves int, leafSettings rig.Props, partition string) rig.Props {
	tree := rig.Props{}
	branch := func(parent string, first, count int, name func(int) string, settings rig.Props) {
		var names []string
		for i := first; i < first+count; i++ {
			names = append(names, name(i))
			child := rig.Props{"capacity": fmt.Sprint(100 / float64(count))}.With(settings)
			if partition != "" {
				child["accessible-node-labels."+partition+".capacity"] = child["capacity"]
			}
			maps.Copy(tree, child.Under(parent+"."+name(i)+"."))
		}
		tree[parent+".queues"] = strings.Join(names, ",")
	}
	if partition != "" {
		tree["root.accessible-node-labels."+partition+".capacity"] = "100"
	}
	if leaves <= teams {
		branch("root", 0, leaves, leafName, leafSettings)
		return tree
	}
	parentName := func(i int) string { return fmt.Sprint("p", i) }
	branch("root", 0, leaves/teams, parentName, nil)
	for p := range leaves / teams {
		branch("root."+parentName(p), p*teams, teams, leafName, leafSettings)
	}
	return tree
}

// sidesOf gives clew and Hadoop's default the same files. Only clew keeps a recovery store.
func sidesOf(yarn rig.Props, files map[string]string) map[side]rig.Config {
	yarn = rig.Props{"yarn.scheduler.minimum-allocation-mb": "", "yarn.scheduler.maximum-allocation-mb": fmt.Sprint(16 * slotMB)}.With(yarn)
	return map[side]rig.Config{
		clewSide:    {RM: rig.Clew, Yarn: yarn.With(rig.Props{"yarn.resourcemanager.recovery.enabled": "true"}), Files: files},
		defaultSide: {RM: rig.Hadoop, Yarn: yarn, Files: files, LogLevel: "WARN", JavaOptions: []string{"-Xmx8g", "-XX:+UseParallelGC"}},
	}
}

// tuned returns Hadoop's default side with more settings in yarn-site.xml, which the schedulers read too.
func tuned(sides map[side]rig.Config, settings rig.Props) rig.Config {
	config := sides[defaultSide]
	config.Yarn = config.Yarn.With(settings)
	return config
}

const schedulerKey = "yarn.resourcemanager.scheduler.class"

func fifo() map[side]rig.Config { return sidesOf(rig.Props{schedulerKey: rig.FIFOScheduler}, nil) }

func capacity(queues rig.Props) map[side]rig.Config {
	labelled := queues["root.accessible-node-labels."+label+".capacity"] != ""
	sides := sidesOf(rig.Props{schedulerKey: rig.CapacityScheduler, "yarn.node-labels.enabled": fmt.Sprint(labelled)}, rig.CapacityFile(queues))
	sides[tunedSide] = tuned(sides, rig.Props{"enable": "true", "scheduling-interval-ms": "1", "maximum-pending-backlogs": "1000"}.Under("yarn.scheduler.capacity.schedule-asynchronously."))
	sides[batchedSide] = tuned(sides, rig.Props{"maximum-offswitch-assignments": "1000", "maximum-container-assignments": "-1"}.Under("yarn.scheduler.capacity.per-node-heartbeat."))
	return sides
}

func fair(declaredQueues int) map[side]rig.Config {
	var queues strings.Builder
	for i := range declaredQueues {
		fmt.Fprintf(&queues, "  <queue name=%q/>\n", leafName(i))
	}
	sides := sidesOf(rig.Props{schedulerKey: rig.FairScheduler}, map[string]string{"fair-scheduler.xml": "<allocations>\n" + queues.String() + "</allocations>\n"})
	sides[tunedSide] = tuned(sides, rig.Props{"assignmultiple": "true", "dynamic.max.assign": "false"}.Under("yarn.scheduler.fair."))
	return sides
}

// realNodes has each side run its own NodeManagers, with the rig's small JVMs.
func realNodes(count int) map[side]rig.Config {
	sides := map[side]rig.Config{
		clewSide:    {RM: rig.Clew, NMs: slices.Repeat([]rig.Impl{rig.Clew}, count)},
		defaultSide: {RM: rig.Hadoop, NMs: slices.Repeat([]rig.Impl{rig.Hadoop}, count), LogLevel: "WARN"},
	}
	sides[tunedSide] = tuned(sides, rig.Props{"yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "100"})
	return sides
}

var monitorOn = rig.Props{"yarn.resourcemanager.scheduler.monitor.enable": "true"}

func withSettings(settings rig.Props, sides map[side]rig.Config) map[side]rig.Config {
	for s, config := range sides {
		config.Yarn = config.Yarn.With(settings)
		sides[s] = config
	}
	return sides
}

// bestOnly leaves out Hadoop's default, under which Capacity grants one container a heartbeat whatever the workload.
func bestOnly(sides map[side]rig.Config) map[side]rig.Config {
	delete(sides, defaultSide)
	return sides
}

// only keeps clew and one of Hadoop's sides.
func only(s side, sides map[side]rig.Config) map[side]rig.Config {
	return map[side]rig.Config{clewSide: sides[clewSide], s: sides[s]}
}
