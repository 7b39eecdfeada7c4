package scenario

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/clew-project/clew/internal/core/scheduler"
)

// Kind says what sort of scenario to generate.
type Kind struct {
	Policy scheduler.Policy
	// MixedSizes gives applications containers of different sizes. Otherwise all, masters too, have one size.
	MixedSizes bool
}

// KindOf spreads seeds over the kinds: five in eleven for Capacity, as many for Fair, and a quarter with mixed sizes.
func KindOf(seed uint64) Kind {
	kind := Kind{Policy: scheduler.Policy(seed % 11 % 2), MixedSizes: seed%4 == 3}
	if seed%11 == 10 {
		kind.Policy = scheduler.FIFO
	}
	return kind
}

var cast = []string{"alice", "bob", "carol", "dave"}

type generator struct {
	*rand.Rand
	Kind
	out         strings.Builder
	leaves      []string
	apps        []string
	queueOf     map[string]string
	submitted   int
	slots       int
	vcoresPerGB int
	size        string // of every container, unless sizes are mixed
	dominant    bool
	// moves lets applications change queue, and sets no limit on masters or running applications.
	moves bool
	// labelled gives Capacity a second partition, x.
	labelled bool
}

// Generate returns the random scenario of a seed, without expectations. It makes contention as Hadoop's timing
// allows a comparison: one application asks at a time, and on a full cluster containers end one by one.
//
// With one container size it stays clear of the differences in docs/reference/differences.md that would otherwise end most
// comparisons early: Capacity's maximums are whole numbers of containers, and Fair reserves no nodes.
func Generate(seed uint64) *Script {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), Kind: KindOf(seed), queueOf: map[string]string{}}
	g.dominant = g.Policy != scheduler.FIFO && g.chance(35)
	g.moves = g.Policy != scheduler.FIFO && g.chance(20)
	g.size = pick(g, "1g", "1g", "1g", "2g", "1g,2")
	g.line("# Generated from seed %d.", seed)
	switch g.Policy {
	case scheduler.Capacity:
		g.capacity()
	case scheduler.Fair:
		g.fair()
	default:
		g.line("fifo")
		g.leaves = []string{"default"}
	}
	g.workload()
	script, err := Parse(fmt.Sprintf("random-%s-%04d.txt", g.Policy, seed), g.out.String())
	if err != nil {
		panic(err)
	}
	return script
}

func (g *generator) line(format string, args ...any) { fmt.Fprintf(&g.out, format+"\n", args...) }
func (g *generator) chance(percent int) bool         { return g.IntN(100) < percent }
func pick[T any](g *generator, choices ...T) T       { return choices[g.IntN(len(choices))] }

// maybe writes, with the given chance, a line of the configuration with one of the values.
func (g *generator) maybe(percent int, format string, values ...any) {
	if g.chance(percent) {
		g.line("  "+format, pick(g, values...))
	}
}

// limit is maybe for a limit on masters or running applications, which Hadoop miscounts after a move.
func (g *generator) limit(percent int, format string, values ...any) {
	if !g.moves {
		g.maybe(percent, format, values...)
	}
}

func (g *generator) childNames(path string) (names []string) {
	prefix := strings.TrimPrefix(path[strings.LastIndexByte(path, '.')+1:], "root")
	for i := range pick(g, 1, 2, 2, 2, 3, 3) {
		names = append(names, prefix+string(rune('a'+i)))
	}
	return names
}

func (g *generator) isLeaf(path string) bool {
	leaf := strings.Count(path, ".") > 1 || g.chance(70)
	if leaf {
		g.leaves = append(g.leaves, path)
	}
	return leaf
}

func (g *generator) capacity() {
	g.line("site\n  yarn.cluster.max-application-priority = 3\ncapacity")
	if g.dominant {
		g.line("  resource-calculator = org.apache.hadoop.yarn.util.resource.DominantResourceCalculator")
	}
	if g.moves {
		g.line("  maximum-am-resource-percent = 1\n  user-limit-factor = 100")
	}
	g.limit(85, "maximum-am-resource-percent = %v", 0.2, 0.35, 0.5, 1, 1)
	g.limit(15, "user.max-parallel-apps = %v", 1, 2)
	g.maybe(15, "maximum-applications = %v", 6, 12, 20)
	unit := pick(g, scheduler.Percent, scheduler.Percent, scheduler.Weight, scheduler.Absolute)
	g.labelled = unit == scheduler.Percent && g.chance(50)
	g.capacityParent("root", unit, 1)
	if g.labelled {
		g.line("  root.accessible-node-labels.x.capacity = 100\nlabel x\nnodes 2 size=4g,8 label=x")
	}
}

func (g *generator) capacityParent(path string, unit scheduler.Unit, ofCluster float64) {
	names := g.childNames(path)
	g.line("  %s.queues = %s", path, strings.Join(names, ","))
	g.maybe(20, path+".ordering-policy = %v", "priority-utilization")
	left := 100
	for i, name := range names {
		child, percent := path+"."+name, left
		if others := len(names) - 1 - i; others > 0 {
			percent = 7 + g.IntN(left-7*others-6)
		}
		left -= percent
		part := ofCluster * float64(percent) / 100
		switch unit {
		case scheduler.Absolute:
			g.line("  %s.capacity = [memory=%d,vcores=%d]", child, int(part*24576), int(part*24))
		case scheduler.Weight:
			g.line("  %s.capacity = %dw", child, percent)
		default:
			g.line("  %s.capacity = %d", child, percent)
		}
		if g.labelled { // in reverse, so that the partitions differ
			g.line("  %s.%s.accessible-node-labels.x.capacity = %d", path, names[len(names)-1-i], percent)
		}
		if most := g.maximumPercent(path, percent); unit != scheduler.Absolute && most >= percent {
			g.maybe(40, child+".maximum-capacity = %v", most)
		}
		g.maybe(25, child+".priority = %v", 1, 2)
		g.limit(10, child+".max-parallel-apps = %v", 1, 2, 3)
		if g.isLeaf(child) {
			g.capacityLeaf(child)
		} else {
			g.capacityParent(child, unit, part)
		}
	}
}

func (g *generator) maximumPercent(parent string, capacity int) int {
	switch {
	case g.MixedSizes:
		return capacity + g.IntN(101-capacity)
	case parent == "root":
		return pick(g, 25, 50, 75)
	}
	return 50
}

func (g *generator) capacityLeaf(path string) {
	g.limit(85, path+".user-limit-factor = %v", 0.5, 1.5, 2, 10, 10, 10, -1)
	if g.chance(50) {
		g.line("  %s.minimum-user-limit-percent = %d", path, pick(g, 10, 25, 34, 50))
		g.maybe(30, path+".user-settings.bob.weight = %v", 0.5, 1.5, 2)
	}
	g.limit(15, path+".maximum-am-resource-percent = %v", 0.1, 0.3, 0.8)
	if g.chance(35) {
		g.line("  %s.ordering-policy = fair", path)
		g.maybe(30, path+".ordering-policy.fair.enable-size-based-weight = %v", true)
	}
}

func (g *generator) fair() {
	g.line("site")
	g.maybe(15, "yarn.scheduler.fair.sizebasedweight = %v", true)
	if !g.MixedSizes {
		g.line("  yarn.scheduler.fair.reservable-nodes = 0")
	}
	g.line("fair")
	if g.moves {
		g.line("  <queueMaxAMShareDefault>-1</queueMaxAMShareDefault>")
	}
	if g.dominant {
		g.line("  <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>")
	}
	g.limit(40, "<queueMaxAMShareDefault>%v</queueMaxAMShareDefault>", -1, 0.3, 1)
	g.limit(15, "<userMaxAppsDefault>%v</userMaxAppsDefault>", 1, 2)
	g.fairChildren("root")
}

func (g *generator) fairChildren(path string) {
	for _, name := range g.childNames(path) {
		g.line("  <queue name=%q>", name)
		g.maybe(60, "  <weight>%v</weight>", 0.5, 1.5, 2, 3, 7)
		g.maybe(30, "  <minResources>%v</minResources>", "2048 mb, 2 vcores", "5000 mb, 0 vcores", "6144 mb, 6 vcores")
		g.maybe(30, "  <maxResources>%v</maxResources>", "7168 mb, 20 vcores", "12000 mb, 8 vcores", "50%", "75% memory, 40% cpu")
		g.limit(12, "  <maxRunningApps>%v</maxRunningApps>", 1, 2, 3)
		if child := path + "." + name; g.isLeaf(child) {
			g.maybe(30, "  <schedulingPolicy>%v</schedulingPolicy>", "fifo", "fair")
			g.limit(15, "  <maxAMShare>%v</maxAMShare>", 0.2, 0.6, -1)
		} else {
			g.fairChildren(child)
		}
		g.line("  </queue>")
	}
}

func (g *generator) workload() {
	// Nodes differ in size, or the second order of heartbeats would only mirror the first.
	g.vcoresPerGB = pick(g, 1, 2, 2)
	for _, gigabytes := range pick(g, []int{6, 10}, []int{4, 4, 8}, []int{4, 6, 6}, []int{4, 12, 16}, []int{6, 8, 8, 10}) {
		g.line("nodes 1 size=%dg,%d", gigabytes, gigabytes*g.vcoresPerGB)
		g.slots += gigabytes
	}
	g.figures(ConfiguredFigures[g.Policy])
	for range 3 + g.IntN(3) {
		g.submit()
	}
	for _, app := range g.apps {
		g.ask(app)
	}
	for range 12 {
		g.act()
		g.line("apps")
	}
	g.figures(map[scheduler.Policy]string{
		scheduler.Capacity: "usedCapacity absoluteUsedCapacity resourcesUsed numApplications",
		scheduler.Fair:     "usedResources demandResources fairResources",
	}[g.Policy])
	if !g.moves {
		g.figures(map[scheduler.Policy]string{
			scheduler.Capacity: "usedAMResource numActiveApplications numPendingApplications pendingContainers",
			scheduler.Fair:     "amUsedResources numActiveApps numPendingApps",
		}[g.Policy])
	}
}

// ConfiguredFigures are the fields that follow from the configuration and the nodes alone.
var ConfiguredFigures = map[scheduler.Policy]string{
	scheduler.Capacity: "capacity maxCapacity absoluteCapacity absoluteMaxCapacity minEffectiveCapacity maxEffectiveCapacity maxApplications maxApplicationsPerUser",
	scheduler.Fair:     "minResources maxResources steadyFairResources maxApps",
}

func (g *generator) figures(fields string) {
	if fields != "" {
		g.line("figures %s", fields)
	}
}

func (g *generator) containerSize() string {
	if g.MixedSizes {
		return pick(g, "1g", "1g", "2g", "3g", "1g,2", "2g,3")
	}
	return g.size
}

func (g *generator) submit() {
	g.submitted++
	name := fmt.Sprintf("j%d", g.submitted)
	g.apps, g.queueOf[name] = append(g.apps, name), pick(g, g.leaves...)
	g.line("submit %s queue=%s user=%s am=%s priority=%d", name, g.queueOf[name], pick(g, cast...), g.containerSize(), pick(g, 0, 0, 1, 3))
}

func (g *generator) ask(app string) {
	if g.labelled && g.chance(50) {
		g.line("ask %s %d size=%s priority=3 label=x", app, pick(g, 2, 20), g.containerSize())
	}
	g.line("ask %s %d size=%s priority=%d", app, pick(g, 2, 5, g.slots, 3*g.slots, 3*g.slots), g.containerSize(), pick(g, 1, 1, 1, 2))
}

func (g *generator) act() {
	i := g.IntN(len(g.apps))
	switch app, roll := g.apps[i], g.IntN(100); {
	case roll < 18:
		g.submit()
		g.ask(g.apps[len(g.apps)-1])
	case roll < 35:
		g.ask(app)
	case roll < 37:
		g.line("nodes 1 size=16g,%d", 16*g.vcoresPerGB)
	case roll < 84:
		for _, app := range g.apps {
			g.line("finish %s %d%s", app, 1+g.IntN(3), g.ending())
		}
	case roll < 88 && g.Policy == scheduler.Capacity:
		g.line("priority %s %d", app, g.IntN(4))
	case roll < 95 && g.moves:
		if to := pick(g, g.leaves...); to != g.queueOf[app] {
			g.queueOf[app] = to
			g.line("move %s %s", app, to)
		}
	case len(g.apps) > 1:
		g.line("kill %s", app)
		g.apps = append(g.apps[:i], g.apps[i+1:]...)
	}
}

// ending has masters release their containers under Fair. When a node reports an end, Hadoop gives the room away
// before it has brought the demands up to date.
func (g *generator) ending() string {
	if g.Policy == scheduler.Fair {
		return " release"
	}
	return ""
}
