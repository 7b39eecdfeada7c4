//go:build interop

package queueconf_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/queueconf"
)

// generator writes configurations that are mostly valid, with now and then a fault.
type generator struct {
	*rand.Rand
	keys             *conf.Config
	leaves, creators []string
}

func newGenerator(seed uint64) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(seed, 1)), keys: conf.New()}
}

func (g *generator) oneIn(n int) bool              { return g.IntN(n) == 0 }
func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }
func (g *generator) set(key string, value any) {
	g.keys.Set(queueconf.CapacityPrefix+key, fmt.Sprint(value))
}

func (g *generator) maybe(n int, key string, choices ...string) {
	if g.oneIn(n) {
		g.set(key, g.pick(choices...))
	}
}

func (g *generator) names() []string {
	names := []string{"default", "a", "b", "dev", "ops", "ann"}
	g.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names[:1+g.IntN(3)]
}

func (g *generator) acl() string { return g.pick("*", " ", "ann", "bob,hive", " ops", "c.d dev") }

func (g *generator) site() map[string]string {
	const tag = "yarn.resourcemanager.application-tag-based-placement."
	return map[string]string{
		"yarn.acl.enable": g.pick("true", "false"), "yarn.cluster.max-application-priority": g.pick("0", "8"),
		tag + "enable": "true", tag + "username.whitelist": "hive",
	}
}

// queueName returns a name that a client or a rule might give: full or short, existing or not.
func (g *generator) queueName() string {
	path := g.pick(g.leaves...)
	if len(g.creators) > 0 && g.oneIn(2) {
		path = g.pick(g.creators...) + "." + g.pick("new", "ann", "team.new", "team", "p.q.r")
	}
	switch g.IntN(8) {
	case 0:
		return path[strings.LastIndexByte(path, '.')+1:]
	case 1:
		return path[:strings.LastIndexByte(path, '.')]
	}
	return path
}

func (g *generator) submissions() (lines []string) {
	for range 12 {
		lines = append(lines, strings.Join([]string{
			g.pick("ann", "bob", "c.d", "hive"), g.pick("default", "default", g.queueName(), g.queueName(), g.queueName(), "nowhere"),
			g.pick("etl", "ann"), g.pick("", "", "3", "20"), g.pick("", "userid=ann", "userid=bob", "workflowid:w"),
		}, "\t"))
	}
	return lines
}

func (g *generator) capacity() trial {
	mixed := g.oneIn(5)
	g.set("legacy-queue-mode.enabled", !mixed)
	g.maybe(2, "resource-calculator", "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator")
	g.maybe(3, "maximum-am-resource-percent", "0.5", "0.25")
	g.maybe(4, "user-limit-factor", "2")
	g.maybe(4, "maximum-applications", "500")
	g.maybe(6, "global-queue-max-application", "70")
	g.maybe(6, "max-parallel-apps", "30")
	g.capacityQueue("root", g.pick("percent", "percent", "weight", "absolute"), mixed, g.oneIn(3), 120_000)
	if g.oneIn(2) {
		g.jsonRules()
	} else {
		g.legacyRules()
	}
	g.maybe(2, "queue-mappings-override.enable", "true")
	g.set("workflow-priority-mappings", "w:"+g.pick(g.leaves...)+":5")
	g.maybe(2, "workflow-priority-mappings-override.enable", "true")
	return trial{xml: string(g.keys.XML()), site: g.site(), submissions: g.submissions()}
}

func (g *generator) capacityQueue(path, unit string, mixed, labelled bool, memory int) {
	g.commonKeys(path + ".")
	depth := strings.Count(path, ".")
	switch {
	case depth > 0 && g.oneIn(7) && unit != "absolute" && !mixed:
		g.creators = append(g.creators, path)
		g.set(path+".auto-create-child-queue.enabled", true)
		g.set(path+".leaf-queue-template.capacity", g.pick("5", "8"))
		g.leafKeys(path + ".leaf-queue-template.")
		g.leaves = append(g.leaves, path+".ann")
		return
	case depth > 0 && g.oneIn(6) && unit != "absolute":
		g.templates(path)
		g.leaves = append(g.leaves, path+".ann")
		return
	case depth == 3 || depth > 0 && !g.oneIn(3):
		g.leaves = append(g.leaves, path)
		g.leafKeys(path + ".")
		return
	case unit != "absolute" && !g.oneIn(3):
		unit = g.pick("percent", "weight")
	}
	if unit == "weight" && g.oneIn(2) && !labelled { // in Hadoop a created queue takes a share of a label that it cannot use
		g.templates(path)
	}
	g.maybe(5, path+".ordering-policy", "priority-utilization", "utilization")
	g.maybe(8, path+".allow-zero-capacity-sum", "true")
	names := g.names()
	g.set(path+".queues", strings.Join(names, ", "))
	for i, name := range names {
		child := path + "." + name
		share := [][]float64{{100}, {30, 70}, {12.5, 54.2, 33.3}}[len(names)-1][i]
		size := int(float64(memory) * share / 100 * 0.9)
		capacity := map[string]string{
			"percent": fmt.Sprint(share), "weight": g.pick("1w", "2w", "3.5w"), "absolute": fmt.Sprintf("[memory=%d,vcores=%d]", size, size/2048),
		}[unit]
		if mixed && g.oneIn(2) {
			capacity = g.pick("2w", "20", "[memory=8Gi,vcores=4]", "[memory=25%,vcores=2w]", "[memory=1w,vcores=3]")
		}
		g.set(child+".capacity", capacity)
		g.maybe(50, child+".capacity", "0", "101", "2w", "50%", "[memory=1Gi,vcores=1]", "20000w")
		if unit == "absolute" {
			g.maybe(3, child+".maximum-capacity", "[memory=100000,vcores=60]", fmt.Sprintf("[memory=%d,vcores=%d]", size+2048, size/2048+1))
		} else {
			g.maybe(3, child+".maximum-capacity", "100", "80", "-1", "75.5", "12")
		}
		if labelled {
			g.set(child+".accessible-node-labels.x.capacity", capacity)
			g.maybe(4, child+".accessible-node-labels.x.maximum-capacity", "90")
		}
		g.capacityQueue(child, unit, mixed, labelled && !g.oneIn(12), size)
	}
}

func (g *generator) templates(path string) {
	g.creators = append(g.creators, path)
	prefix := path + ".auto-queue-creation-v2."
	g.set(prefix+"enabled", true)
	g.maybe(4, prefix+"max-queues", "1", "4")
	g.maybe(4, prefix+"maximum-queue-depth", "1", "3")
	g.maybe(2, prefix+"template.capacity", "2w", "0.5w")
	g.maybe(3, prefix+"parent-template.capacity", "4w")
	g.maybe(3, prefix+"parent-template.acl_submit_applications", g.acl())
	g.maybe(3, prefix+"leaf-template.acl_submit_applications", g.acl())
	g.leafKeys(g.pick(prefix+"leaf-template.", path+".*.auto-queue-creation-v2.leaf-template."))
}

func (g *generator) commonKeys(prefix string) {
	g.maybe(2, prefix+"acl_submit_applications", g.acl())
	g.maybe(2, prefix+"acl_administer_queue", " ", " ", g.acl())
	g.maybe(25, prefix+"state", "STOPPED", "running")
	g.maybe(8, prefix+"priority", "1", "2")
	g.maybe(8, prefix+"disable_preemption", "true", "false")
	g.maybe(10, prefix+"maximum-allocation-mb", "2048", "4096")
	g.maybe(14, prefix+"maximum-allocation", "memory-mb=4G,vcores=2", "memory-mb=3000,vcores=3")
	g.maybe(9, prefix+"maximum-application-lifetime", "1000", "3000", "0")
	g.maybe(9, prefix+"default-application-lifetime", "900", "1500", "0")
	g.maybe(10, prefix+"accessible-node-labels", "x", "x,y", "*", " ")
	g.maybe(20, prefix+"user-settings.ann.weight", "0.5", "0.5", "2")
	g.maybe(150, prefix+"ordering-policy", "fair", "utilization")
}

func (g *generator) leafKeys(prefix string) {
	g.maybe(3, prefix+"ordering-policy", "fifo", "fair")
	g.maybe(3, prefix+"user-limit-factor", "0.5", "3", "-1")
	g.maybe(3, prefix+"minimum-user-limit-percent", "25", "33.3")
	g.maybe(4, prefix+"maximum-am-resource-percent", "0.3")
	g.maybe(6, prefix+"maximum-applications", "200")
	g.maybe(6, prefix+"max-parallel-apps", "20")
	if !strings.Contains(prefix, "template") { // Hadoop ignores these for the application that creates the queue
		g.maybe(4, prefix+"default-application-priority", "2")
		g.maybe(5, prefix+"acl_application_max_priority", "[user=ann,hive max_priority=4 default_priority=1] [user=x group=ops max_priority=9 default_priority=6]")
	}
}

func (g *generator) target() string {
	parent := g.pick(append(g.creators, "root")...)
	return g.pick(g.pick(g.leaves...), g.pick(g.leaves...), g.queueName(), "%user", "%primary_group", "%secondary_group", parent+".%user",
		parent+".%primary_group.%user", parent+".%secondary_group", parent+".%application", "%specified", "%default")
}

func (g *generator) legacyRules() {
	var rules []string
	for range g.IntN(4) {
		rules = append(rules, g.pick("u:ann", "u:%user", "u:c.d", "g:ops", "g:dev")+":"+g.target())
	}
	g.set("queue-mappings", strings.Join(rules, ","))
	if g.oneIn(4) {
		g.keys.Set("yarn.scheduler.queue-placement-rules.app-name", g.pick("etl:", "%application:")+g.target())
	}
}

func (g *generator) jsonRules() {
	var rules []map[string]any
	for range 1 + g.IntN(4) {
		kind, matches, _ := strings.Cut(g.pick("user *", "user *", "user bob", "group dev", "application etl"), " ")
		rule := map[string]any{
			"type": kind, "matches": matches, "customPlacement": g.target(), "value": g.pick(g.leaves...), "create": !g.oneIn(4),
			"fallbackResult": g.pick("skip", "skip", "placeDefault", "reject"),
			"policy": g.pick("user", "primaryGroup", "secondaryGroup", "primaryGroupUser", "secondaryGroupUser", "specified",
				"applicationName", "custom", "custom", "setDefaultQueue", "defaultQueue", "reject"),
		}
		if g.oneIn(2) {
			rule["parentQueue"] = g.pick(append(g.creators, "root")...)
		}
		rules = append(rules, rule)
	}
	text, _ := json.Marshal(map[string]any{"rules": rules})
	g.set("mapping-rule-format", "json")
	g.set("mapping-rule-json", string(text))
}

func (g *generator) element(n int, name string, choices ...string) string {
	if !g.oneIn(n) {
		return ""
	}
	return "<" + name + ">" + g.pick(choices...) + "</" + name + ">"
}

func (g *generator) limit() string {
	if g.oneIn(25) {
		return g.pick("10 gb, 2 vcores", "50% memory", "memory=5", "vcores=2, memory-mb=5%")
	}
	return g.pick("40960 mb, 20 vcores", "10vcores 20000MB", "50%", "30% cpu, 62.5% memory", "vcores=8, memory-mb=30000", "memory-mb=25%", "vcores=30")
}

func (g *generator) fair() trial {
	g.creators = []string{"root"}
	body := g.fairChildren("root")
	if g.oneIn(2) {
		body = `<queue name="root">` + body + g.element(2, "aclSubmitApps", " ", g.acl()) + g.element(2, "aclAdministerApps", " ") + "</queue>"
	}
	body += g.element(2, "defaultQueueSchedulingPolicy", "drf", "DRF", "fair") + g.element(4, "queueMaxAppsDefault", "40") +
		g.element(5, "queueMaxResourcesDefault", g.limit()) + g.element(4, "defaultMinSharePreemptionTimeout", "60") +
		g.element(4, g.pick("defaultFairSharePreemptionTimeout", "fairSharePreemptionTimeout"), "90")
	if !g.oneIn(4) {
		body += "<queuePlacementPolicy>" + g.fairRules() + "</queuePlacementPolicy>"
	}
	site := g.site()
	site["yarn.scheduler.fair.allow-undeclared-pools"] = g.pick("true", "false")
	site["yarn.scheduler.fair.user-as-default-queue"] = g.pick("true", "false")
	return trial{fair: true, xml: "<allocations>" + body + "</allocations>", site: site, submissions: g.submissions()}
}

func (g *generator) fairChildren(parent string) (text string) {
	for _, name := range g.names() {
		path, tag, kind := parent+"."+name, g.pick("queue", "queue", "pool"), ""
		body := g.element(2, "weight", "2", "0.5", "3.0", "0") + g.element(4, "minResources", "10240 mb, 5 vcores", "memory-mb=30000") +
			g.element(4, "maxResources", g.limit()) + g.element(6, "maxContainerAllocation", "4096 mb, 2 vcores", "vcores=1") +
			g.element(6, "maxRunningApps", "20") + g.element(3, "aclSubmitApps", g.acl()) + g.element(6, "aclAdministerApps", g.acl()) +
			g.element(8, "allowPreemptionFrom", "true", "false") + g.element(6, "minSharePreemptionTimeout", "10") +
			g.element(6, "fairSharePreemptionTimeout", "20") + g.element(6, "schedulingPolicy", "fair", "fair", "drf") + g.element(60, "maxAMShare", "0.2")
		g.leaves = append(g.leaves, path)
		switch {
		case strings.Count(path, ".") < 3 && g.oneIn(3):
			body += g.fairChildren(path) + g.element(3, "maxChildResources", g.limit())
			g.creators = append(g.creators, path)
		case g.oneIn(5):
			kind, g.creators = ` type="parent"`, append(g.creators, path)
		default:
			body += g.element(8, "schedulingMode", "fifo")
		}
		text += fmt.Sprintf(`<%s name=%q%s>%s</%[1]s>`, tag, name, kind, body)
	}
	return text
}

func (g *generator) fairRules() (text string) {
	rule := func(name, create, inner string) string {
		return fmt.Sprintf(`<rule name=%q create=%q queue=%q>%s</rule>`, name, create, g.pick("", g.queueName()), inner)
	}
	for range g.IntN(4) {
		switch create := g.pick("false", "false", "false", "false", "false", "true"); g.IntN(4) {
		case 0:
			text += rule("specified", g.pick("true", "false"), "")
		case 1:
			text += rule(g.pick("nestedUserQueue", "nestedUserQueue", "user", "secondaryGroupExistingQueue"), g.pick("true", "false"),
				rule(g.pick("primaryGroup", "secondaryGroupExistingQueue", "default", "specified"), create, ""))
		default:
			text += rule(g.pick("user", "primaryGroup", "secondaryGroupExistingQueue", "default"), create, "")
		}
	}
	return text + rule(g.pick("default", "default", "reject", "user", "primaryGroup"), "true", "")
}
