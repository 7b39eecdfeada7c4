package scenario

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/clew-project/clew/internal/scheduler"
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
	out       strings.Builder
	leaves    []string
	apps      []string
	submitted int
	slots     int
	size      string // of every container, unless sizes are mixed
	dominant  bool
}

// Generate returns the random scenario of a seed, without expectations. It makes contention as Hadoop's timing
// allows a comparison: one application asks at a time, and on a full cluster containers end one by one.
func Generate(seed uint64) *Script {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), Kind: KindOf(seed)}
	g.dominant = g.Policy != scheduler.FIFO && g.chance(35)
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
	g.maybe(85, "maximum-am-resource-percent = %v", 0.2, 0.35, 0.5, 1)
	g.maybe(15, "user.max-parallel-apps = %v", 1, 2)
	g.maybe(15, "maximum-applications = %v", 6, 12, 20)
	g.capacityParent("root", pick(g, scheduler.Percent, scheduler.Percent, scheduler.Weight, scheduler.Absolute), 1)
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
		if unit != scheduler.Absolute {
			g.maybe(35, child+".maximum-capacity = %v", percent+g.IntN(101-percent))
		}
		g.maybe(25, child+".priority = %v", 1, 2)
		g.maybe(10, child+".max-parallel-apps = %v", 1, 2, 3)
		if g.isLeaf(child) {
			g.capacityLeaf(child)
		} else {
			g.capacityParent(child, unit, part)
		}
	}
}

func (g *generator) capacityLeaf(path string) {
	g.maybe(85, path+".user-limit-factor = %v", 0.5, 1.5, 2, 10, 10, 10, -1)
	if g.chance(50) {
		g.line("  %s.minimum-user-limit-percent = %d", path, pick(g, 10, 25, 34, 50))
		g.maybe(30, path+".user-settings.bob.weight = %v", 0.5, 1.5, 2)
	}
	g.maybe(15, path+".maximum-am-resource-percent = %v", 0.1, 0.3, 0.8)
	if g.chance(35) {
		g.line("  %s.ordering-policy = fair", path)
		g.maybe(30, path+".ordering-policy.fair.enable-size-based-weight = %v", true)
	}
}

func (g *generator) fair() {
	if g.chance(15) {
		g.line("site\n  yarn.scheduler.fair.sizebasedweight = true")
	}
	g.line("fair")
	if g.dominant {
		g.line("  <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>")
	}
	g.maybe(40, "<queueMaxAMShareDefault>%v</queueMaxAMShareDefault>", -1, 0.3, 1)
	g.maybe(15, "<userMaxAppsDefault>%v</userMaxAppsDefault>", 1, 2)
	g.fairChildren("root")
}

func (g *generator) fairChildren(path string) {
	for _, name := range g.childNames(path) {
		g.line("  <queue name=%q>", name)
		g.maybe(60, "  <weight>%v</weight>", 0.5, 1.5, 2, 3, 7)
		g.maybe(30, "  <minResources>%v</minResources>", "2048 mb, 2 vcores", "5000 mb, 0 vcores", "6144 mb, 6 vcores")
		g.maybe(30, "  <maxResources>%v</maxResources>", "7168 mb, 20 vcores", "12000 mb, 8 vcores", "50%", "75% memory, 40% cpu")
		g.maybe(12, "  <maxRunningApps>%v</maxRunningApps>", 1, 2, 3)
		if child := path + "." + name; g.isLeaf(child) {
			g.maybe(30, "  <schedulingPolicy>%v</schedulingPolicy>", "fifo", "fair")
			g.maybe(15, "  <maxAMShare>%v</maxAMShare>", 0.2, 0.6, -1)
		} else {
			g.fairChildren(child)
		}
		g.line("  </queue>")
	}
}

func (g *generator) workload() {
	nodes, gigabytes := 2+g.IntN(3), pick(g, 4, 6, 8)
	g.slots = nodes * gigabytes
	g.line("\nnodes %d size=%dg,%d", nodes, gigabytes, pick(g, 6, 8, 16))
	g.figures(ConfiguredFigures[g.Policy])
	for range 2 + g.IntN(3) {
		g.submit()
	}
	for range 12 {
		g.act()
		g.line("apps")
	}
	g.figures(map[scheduler.Policy]string{
		scheduler.Capacity: "usedCapacity absoluteUsedCapacity resourcesUsed usedAMResource numActiveApplications numPendingApplications",
		scheduler.Fair:     "usedResources demandResources fairResources amUsedResources numActiveApps numPendingApps",
	}[g.Policy])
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
	g.apps = append(g.apps, name)
	g.line("submit %s queue=%s user=%s am=%s priority=%d", name, pick(g, g.leaves...), pick(g, cast...), g.containerSize(), pick(g, 0, 0, 1, 3))
}

func (g *generator) ask(app string) {
	g.line("ask %s %d size=%s priority=%d", app, pick(g, 2, 5, g.slots, 3*g.slots), g.containerSize(), pick(g, 1, 1, 1, 2))
}

func (g *generator) act() {
	i := g.IntN(len(g.apps))
	switch app, roll := g.apps[i], g.IntN(100); {
	case roll < 18:
		g.submit()
		g.ask(g.apps[len(g.apps)-1])
	case roll < 50:
		g.ask(app)
	case roll < 88:
		for _, app := range g.apps {
			g.line("finish %s %d", app, 1+g.IntN(3))
		}
	case roll < 91 && g.Policy == scheduler.Capacity:
		g.line("priority %s %d", app, g.IntN(4))
	case roll < 94 && g.Policy != scheduler.FIFO:
		g.line("move %s %s", app, pick(g, g.leaves...))
	case len(g.apps) > 1:
		g.line("kill %s", app)
		g.apps = append(g.apps[:i], g.apps[i+1:]...)
	}
}
