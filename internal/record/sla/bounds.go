package sla

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clew-project/clew/internal/base/human"
)

// Setting is something that the planner may change, spelt as its key.
type Setting string

// The settings of a queue. The percentages are held as fractions; Capacity and Maximum are of the whole cluster.
const (
	Capacity        Setting = "capacity"
	Maximum         Setting = "maximum"
	AMShare         Setting = "am-share"
	UserLimitFactor Setting = "user-limit-factor"
	MinUserLimit    Setting = "min-user-limit"
	RunningApps     Setting = "running-apps"
	Applications    Setting = "applications"
	Preemptable     Setting = "preemptable"   // 0 or 1
	FairOrdering    Setting = "fair-ordering" // 0 or 1
)

// The settings of the cluster.
const (
	Preemption     Setting = "preemption"      // 0 or 1
	PreemptionWait Setting = "preemption-wait" // in ms
	Windows        Setting = "windows"         // 0 or 1
	Lending        Setting = "lending"         // 0 or 1
)

// Bound limits a setting to a range, or with Keep to its current value.
type Bound struct {
	Least, Most float64
	Keep        bool
	Line        int
}

// Bounds is what an SLA file lays down for the planner, by the name of the queue. The cluster's are under "".
type Bounds map[string]map[Setting]Bound

func (p *parser) bounds(n *yaml.Node) {
	f := p.fields(n, "plan", string(Preemption), string(PreemptionWait), string(Windows), string(Lending), "queues")
	p.Plan = Bounds{"": p.settings(f)}
	if f["queues"] == nil {
		return
	}
	queues := p.fields(f["queues"], "queues")
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		if _, err := queueName(name); err != nil {
			p.errorf(queues[name], "queues", "%v", err)
			continue
		}
		p.Plan[name] = p.settings(p.fields(queues[name], "a queue's plan",
			string(Capacity), string(Maximum), string(AMShare), string(UserLimitFactor), string(MinUserLimit),
			string(RunningApps), string(Applications), string(Preemptable), string(FairOrdering)))
	}
}

func (p *parser) settings(f fields) map[Setting]Bound {
	bounds := map[Setting]Bound{}
	for _, key := range slices.Sorted(maps.Keys(f)) {
		if key != "queues" {
			b := value(p, f, key, Bound{}, Setting(key).parseBound)
			b.Line = f[key].Line
			bounds[Setting(key)] = b
		}
	}
	return bounds
}

// parseBound reads "keep", one value, or a range "least..most" that may be open at either end.
func (s Setting) parseBound(text string) (b Bound, err error) {
	if strings.EqualFold(text, "keep") {
		return Bound{Keep: true}, nil
	}
	least, most, isRange := strings.Cut(text, "..")
	if !isRange {
		most = least
	}
	b.Most = math.Inf(1)
	if least = strings.TrimSpace(least); least != "" {
		b.Least, err = s.parse(least)
	}
	if most = strings.TrimSpace(most); most != "" && err == nil {
		b.Most, err = s.parse(most)
	}
	if err == nil && b.Least > b.Most {
		err = fmt.Errorf("the range %s ends before it starts", text)
	}
	return b, err
}

func (s Setting) parse(text string) (float64, error) {
	switch s {
	case Preemption, Preemptable, FairOrdering, Windows, Lending:
		on, err := human.Yes(text)
		if on {
			return 1, nil
		}
		return 0, err
	case PreemptionWait:
		ms, err := parseDuration(text)
		return float64(ms), err
	case UserLimitFactor, RunningApps, Applications:
		return human.LikelyPoint.Number(text)
	}
	number, isPercent := strings.CutSuffix(human.Clean(text), "%")
	n, err := human.LikelyPoint.Number(number)
	if err != nil || !isPercent || n > 100 {
		return 0, fmt.Errorf("%q is not a percentage; write 20%%, a range such as 10%%..40%% or ..40%%, or keep", text)
	}
	return n / 100, nil
}
