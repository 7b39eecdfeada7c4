package queueconf

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
)

const (
	amPercentSuffix = "maximum-am-resource-percent"
	maxWeight       = 10_000
	sumTolerance    = 0.0005 // of a sum that should be 1
)

// quota is a capacity or a maximum-capacity as written. In legacy mode at most one of percent, weight and
// absolute is set; a quota with none is zero.
type quota struct {
	key      string
	percent  float64
	weight   float64 // -1 if not a weight
	absolute resource.Vector
	// bracketed is an absolute quota, even one without memory, which counts as zero.
	bracketed bool
	// vector is what the scheduler gets when legacy mode is off.
	vector scheduler.Amounts
	// ceiling is a capacity's absolute maximum, its own or inherited, or zero.
	ceiling resource.Vector
	// stretch is the queue's maximum as a multiple of its guarantee. It is zero unless both are percentages.
	stretch float64
}

var noQuota = &quota{weight: -1}

func (q *capacityQueue) quota(label string) *quota {
	if q != nil && q.quotas[label] != nil {
		return q.quotas[label]
	}
	return noQuota
}

func labelSuffix(label, suffix string) string {
	if label == "" {
		return suffix
	}
	return labelsInfix + label + "." + suffix
}

// partitions returns the labels for which the queue has keys, and "". Root has every label.
func (p queueParser) partitions() []string {
	labels := []string{""}
	for _, scope := range p.q.scopes {
		labels = append(labels, p.capacity.labels[CapacityPrefix+scope+"."]...)
	}
	if p.q.parent == nil {
		labels = slices.Concat(append(slices.Collect(maps.Values(p.capacity.labels)), labels)...)
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}

func (p queueParser) quotas() {
	q := p.q
	q.quotas, q.config.Quotas = map[string]*quota{}, map[string]scheduler.Quota{}
	amKey, amFraction := p.keyOrGlobal(amPercentSuffix), 0.1
	if q.flexible && !q.config.Parent {
		amKey, amFraction = p.key(amPercentSuffix), 1
	}
	amFraction = p.Float(amKey, amFraction)
	if amFraction > 1 {
		p.Warnf(amKey, "is a fraction in spite of its name: %g%% is written %g", amFraction, amFraction/100)
	}
	for _, label := range p.partitions() {
		guarantee, maximum := p.guarantee(label), p.maximum(label)
		q.quotas[label] = guarantee
		p.checkBounds(label, guarantee, maximum)
		q.config.Quotas[label] = scheduler.Quota{
			Capacity: p.amounts(guarantee), Maximum: p.amounts(maximum),
			MaxAMFraction: p.Float(p.key(labelSuffix(label, amPercentSuffix)), amFraction),
		}
		if q.parent != nil && !p.capacity.config.MixedVectors && guarantee.bracketed != q.quotas[""].bracketed {
			p.Errorf(p.firstSet(guarantee.key, q.quotas[""].key), "%s must use absolute capacities for all of its labels or for none", q.path)
		}
	}
}

// firstSet picks the key with which a problem gets a line.
func (p queueParser) firstSet(keys ...string) string {
	return keys[max(slices.IndexFunc(keys, p.Has), 0)]
}

// amounts returns a quota as the scheduler takes it. Root always has the whole cluster.
func (p queueParser) amounts(q *quota) scheduler.Amounts {
	switch {
	case p.q.parent == nil:
		return scheduler.Uniform(scheduler.Percent, 100)
	case p.capacity.config.MixedVectors:
		return q.vector
	case q.weight >= 0:
		return scheduler.Uniform(scheduler.Weight, q.weight)
	case q.bracketed:
		return scheduler.AbsoluteAmounts(q.absolute)
	}
	return scheduler.Uniform(scheduler.Percent, q.percent)
}

func percentQuota(key string, percent float64) *quota {
	return &quota{key: key, percent: percent, weight: -1, vector: scheduler.Uniform(scheduler.Percent, percent)}
}

func weightQuota(key string, weight float64) *quota {
	return &quota{key: key, weight: weight, vector: scheduler.Uniform(scheduler.Weight, max(weight, 0))}
}

func (p queueParser) guarantee(label string) *quota {
	key, root := p.key(labelSuffix(label, "capacity")), p.q.parent == nil
	fallback := percentQuota(key, 0)
	if p.q.flexible {
		fallback = weightQuota(key, 1)
	}
	q := conf.Parse(p.Reader, key, fallback, func(text string) (*quota, error) {
		if digits, ok := strings.CutSuffix(text, "w"); ok {
			weight, err := conf.ParseFloat(digits)
			if err != nil || weight < 0 && weight != -1 || weight > maxWeight {
				return nil, fmt.Errorf("%q is not a weight from 0w to %dw", text, maxWeight)
			}
			return weightQuota(key, weight), nil
		}
		q, err := p.parseQuota(key, text)
		if root && !strings.HasPrefix(text, "[") {
			if err != nil || q.percent != 100 {
				p.Warnf(key, "has no effect: root always has 100%%")
			}
			return fallback, nil
		} else if err == nil && (q.percent < 0 || q.percent > 100) {
			err = fmt.Errorf("%s is not a percentage from 0 to 100", text)
		}
		return q, err
	})
	if root {
		q.percent = 100
	}
	return q
}

func (p queueParser) maximum(label string) *quota {
	key := p.key(labelSuffix(label, "maximum-capacity"))
	whole := percentQuota(key, 100)
	return conf.Parse(p.Reader, key, whole, func(text string) (*quota, error) {
		q, err := p.parseQuota(key, text)
		switch {
		case err != nil:
			return nil, err
		case strings.HasPrefix(text, "[") && !q.bracketed && !p.capacity.config.MixedVectors:
			return whole, nil
		case q.percent >= 0 && q.percent <= 100:
			return q, nil
		case label != "" && p.q.parent != nil:
			return nil, fmt.Errorf("%s is not a percentage from 0 to 100", text)
		case q.percent != -1:
			p.Warnf(key, "%s is not a percentage from 0 to 100, so 100 applies", text)
		}
		return whole, nil
	})
}

// parseQuota reads a percentage or a vector.
func (p queueParser) parseQuota(key, text string) (*quota, error) {
	if inner, ok := strings.CutPrefix(text, "["); ok && strings.HasSuffix(inner, "]") {
		return p.parseBracketed(key, inner[:len(inner)-1])
	}
	percent, err := conf.ParseFloat(text)
	if err != nil {
		return nil, fmt.Errorf("%q is neither a percentage such as 12.5 nor resources such as [memory=10Gi,vcores=4]", text)
	}
	return percentQuota(key, percent), nil
}

func (p queueParser) parseBracketed(key, text string) (*quota, error) {
	pairs, err := splitPairs(text)
	if err != nil {
		return nil, err
	}
	types := p.capacity.config.Types
	q := &quota{key: key, weight: -1, bracketed: !strings.Contains(text, "%"), vector: scheduler.AbsoluteAmounts(resource.Vector{})}
	for _, pair := range pairs {
		i := dimension(types, pair.name)
		if i < 0 {
			p.Warnf(key, "ignored: %v", unknownResource(types, pair.name))
			continue
		}
		if q.vector[i], err = p.parseAmount(key, types[i], pair); err != nil {
			return nil, err
		}
		if q.vector[i].Unit == scheduler.Absolute && q.bracketed {
			q.absolute[i] = int64(q.vector[i].Value)
		}
	}
	memory, used := q.vector[resource.Memory], q.vector[:len(types)]
	switch {
	case memory.Value == 0:
		if slices.ContainsFunc(used, func(a scheduler.Amount) bool { return a.Value > 0 }) {
			p.Warnf(key, "has no effect without an amount of memory")
		}
		q.absolute, q.vector = resource.Vector{}, scheduler.AbsoluteAmounts(resource.Vector{})
	case memory.Unit == scheduler.Weight && !slices.ContainsFunc(used, func(a scheduler.Amount) bool { return a != memory }):
		q.weight = memory.Value
	case !p.capacity.config.MixedVectors && slices.ContainsFunc(used, func(a scheduler.Amount) bool { return a.Unit != scheduler.Absolute }):
		p.Warnf(key, "percentages and weights in brackets count only if %slegacy-queue-mode.enabled is false", CapacityPrefix)
	}
	if q.absolute[resource.Memory] == 0 {
		q.absolute = resource.Vector{}
	}
	return q, nil
}

func (p queueParser) parseAmount(key string, typ resource.Type, pair pair) (scheduler.Amount, error) {
	value, err := conf.ParseFloat(pair.number)
	if err != nil || value < 0 {
		return scheduler.Amount{}, fmt.Errorf("%s=%s%s is not an amount", pair.name, pair.number, pair.unit)
	}
	switch pair.unit {
	case "%":
		return scheduler.Amount{Unit: scheduler.Percent, Value: value}, nil
	case "w":
		return scheduler.Amount{Unit: scheduler.Weight, Value: value}, nil
	}
	if _, err := resource.Convert(0, pair.unit, pair.unit); err != nil {
		p.Warnf(key, "%s is ignored: %v", pair.name, err)
		return scheduler.Amount{Unit: scheduler.Absolute}, nil
	}
	amount, err := typ.Parse(pair.number + pair.unit)
	return scheduler.Amount{Unit: scheduler.Absolute, Value: float64(min(amount, resource.NoLimit/maxQueues))}, err
}

// exceeds compares as Hadoop's calculators do before any node has registered: the dominant one finds neither
// vector greater if each leads in some resource.
func (p queueParser) exceeds(a, b resource.Vector) bool {
	if p.capacity.config.MemoryOnly {
		return a[resource.Memory] > b[resource.Memory]
	}
	return a != b && b.FitsIn(a)
}

func (p queueParser) checkBounds(label string, guarantee, maximum *quota) {
	format := p.capacity.config.Types.Format
	above := p.q.parent.quota(label).ceiling
	guarantee.ceiling = maximum.absolute
	if !above.IsZero() && p.exceeds(maximum.absolute, above) {
		p.Errorf(maximum.key, "%s is more than the maximum of %s, %s", format(maximum.absolute), p.q.parent.path, format(above))
	}
	if maximum.absolute.IsZero() && !guarantee.absolute.IsZero() {
		guarantee.ceiling = above
	}
	if !guarantee.ceiling.IsZero() && p.exceeds(guarantee.absolute, guarantee.ceiling) {
		p.Errorf(guarantee.key, "%s is more than the maximum of %s, %s", format(guarantee.absolute), p.q.path, format(guarantee.ceiling))
	}
	p.checkStretch(label, guarantee, maximum)
}

// checkStretch warns of a maximum below the guarantee. One is a percentage of the parent's maximum and the other of its
// guarantee, so the two numbers alone do not tell.
func (p queueParser) checkStretch(label string, guarantee, maximum *quota) {
	if p.q.parent == nil || guarantee.percent <= 0 {
		return
	}
	above := cmp.Or(p.q.parent.quota(label).stretch, 1)
	guarantee.stretch = above * maximum.percent / guarantee.percent
	if guarantee.stretch > 0 && guarantee.stretch < 1-1e-9 && maximum.percent < guarantee.percent {
		p.Warnf(maximum.key, "%g is below the queue's capacity of %g", maximum.percent, guarantee.percent)
	}
}

// unitOf returns the unit that some queues use for the partitions of p's queue, and whether they use several.
// As in Hadoop, an absolute queue hides the percentages of those before it.
func (p queueParser) unitOf(queues ...*capacityQueue) (unit scheduler.Unit, mixed bool) {
	var percent, weight, absolute bool
	labels := slices.Sorted(maps.Keys(p.q.quotas))
	for _, q := range queues {
		for _, label := range labels {
			quota := q.quota(label)
			weight = weight || quota.weight >= 0
			absolute = absolute || !quota.absolute.IsZero()
			percent = (percent || quota.percent > 0) && quota.absolute.IsZero()
		}
	}
	switch {
	case weight:
		return scheduler.Weight, percent || absolute
	case absolute:
		return scheduler.Absolute, percent
	}
	return scheduler.Percent, false
}

// checkChildren applies the rules of legacy mode to a parent whose children have been read.
func (p queueParser) checkChildren() {
	q, key := p.q, p.key("queues")
	allowZero := p.Bool(p.key("allow-zero-capacity-sum"), false)
	unit, mixed := p.unitOf(q.children...)
	own, ownMixed := p.unitOf(q)
	if unit != scheduler.Weight {
		q.unweighted = fmt.Errorf("the configured children of %s do not use weights", q.path)
	}
	switch {
	case mixed:
		p.Errorf(key, "the children of %s mix percentages, weights and absolute capacities", q.path)
		return
	case ownMixed && q.parent != nil:
		p.Errorf(q.quota("").key, "%s mixes percentages and weights across its labels", q.path)
		return
	case q.parent != nil && (unit == scheduler.Absolute) != (own == scheduler.Absolute):
		p.Errorf(key, "%s and its children must all use absolute capacities, or none of them", q.path)
		return
	}
	for _, label := range slices.Sorted(maps.Keys(q.quotas)) {
		switch unit {
		case scheduler.Absolute:
			p.checkAbsoluteSum(label)
		case scheduler.Percent:
			p.checkPercentSum(label, allowZero || own != scheduler.Percent)
		}
		p.alignZeros(label, unit)
	}
}

func forLabel(label string) string {
	if label == "" {
		return ""
	}
	return " for label " + label
}

func (p queueParser) checkAbsoluteSum(label string) {
	var sum resource.Vector
	for _, child := range p.q.children {
		sum = sum.Add(child.quota(label).absolute)
	}
	if own, format := p.q.quota(label), p.capacity.config.Types.Format; !own.absolute.IsZero() && p.exceeds(sum, own.absolute) {
		p.Errorf(own.key, "%s is less than the %s that the children of %s add up to", format(own.absolute), format(sum), p.q.path)
	}
}

func (p queueParser) checkPercentSum(label string, allowZero bool) {
	var sum float32 // Hadoop's rounding decides the cases at the edge of the tolerance
	var parts []string
	for _, child := range p.q.children {
		sum += float32(child.quota(label).percent) / 100
		if len(parts) < 12 {
			parts = append(parts, fmt.Sprintf("%s %g", child.config.Name, child.quota(label).percent))
		}
	}
	key, own := p.key("queues"), p.q.quota(label).percent
	switch whole := math.Abs(float64(1-sum)) <= float64(float32(sumTolerance)); {
	case whole && own == 0 && !allowZero:
		p.Errorf(key, "%s has no capacity%s, so its children can have none: give it some, or set allow-zero-capacity-sum", p.q.path, forLabel(label))
	case !whole && (sum > sumTolerance || own/100 > sumTolerance && !allowZero):
		p.Errorf(key, "the capacities of the children of %s%s add up to %.5g, not 100 (%s)", p.q.path, forLabel(label), sum*100, strings.Join(parts, ", "))
	}
}

// alignZeros gives the children that have no guarantee their siblings' unit.
func (p queueParser) alignZeros(label string, unit scheduler.Unit) {
	for _, child := range p.q.children {
		if quota, ok := child.config.Quotas[label]; ok && quota.Capacity[resource.Memory].Value == 0 {
			quota.Capacity = scheduler.Uniform(unit, 0)
			child.config.Quotas[label] = quota
		}
	}
}
