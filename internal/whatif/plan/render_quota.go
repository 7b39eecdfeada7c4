package plan

import (
	"math"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/sla"
)

// quotas writes the capacities and maximums below a parent that have changed, in the unit that they have now.
// The ceiling is the part of each pool that the parent may hold, and the floor is the part that it is guaranteed.
func (e *edits) quotas(parent *queue, label string, floor, ceiling scheduler.Amounts) {
	if len(parent.children) == 0 {
		return
	}
	before := make([]scheduler.Amounts, len(parent.children))
	for i, q := range parent.children {
		for dim := range e.base.Scheduler.Types {
			before[i][dim] = e.written(q, pool{label, dim})
		}
	}
	after := slices.Clone(before)
	for _, at := range e.pools(sla.Capacity, label) {
		for i, amount := range e.capacities(parent, at) {
			after[i][at.dim] = amount
		}
	}
	for i, q := range parent.children {
		if q.created {
			continue
		}
		if after[i] != before[i] {
			e.set(q, forLabel(label, e.either("capacity", "weight")), e.spell(after[i], sla.Capacity, label))
		}
		own := e.maximum(q, label, floor, ceiling, after[i])
		e.quotas(q, label, floorBelow(floor, own, after[i]), own)
	}
}

// floorBelow returns a queue's guarantee from its parent's, by the percentage as it is written. For a capacity in another
// unit it takes the most that this can be, the queue's ceiling.
func floorBelow(floor, ceiling, capacity scheduler.Amounts) scheduler.Amounts {
	for dim, amount := range capacity {
		if amount.Unit == scheduler.Percent {
			ceiling[dim].Value = amount.Value / 100 * floor[dim].Value
		}
	}
	return ceiling
}

// capacities returns the new amounts of a parent's children, or nil if none of their shares has changed.
func (e *edits) capacities(parent *queue, at pool) []scheduler.Amount {
	children := parent.children
	if !slices.ContainsFunc(children, func(q *queue) bool { return math.Abs(e.gain(e.point, q, at)) > epsilon }) {
		return nil
	}
	shares, values := make([]float64, len(children)), make([]float64, len(children))
	for i, q := range children {
		shares[i], values[i] = e.share(e.point, q, at), e.written(q, at).Value
	}
	unit, _, _ := e.unitBelow(parent, at)
	switch unit {
	case scheduler.Percent:
		setPercentages(values, shares)
	case scheduler.Weight:
		setWeights(values, shares, children[len(children)-1].created)
	default:
		for i, share := range shares {
			values[i] = math.Floor(share*e.absoluteScale(at) + 1e-4)
		}
	}
	amounts := make([]scheduler.Amount, len(children))
	for i, q := range children {
		amounts[i] = scheduler.Amount{Unit: unit, Value: values[i]}
		if values[i] == 0 && e.written(q, at).Value == 0 {
			amounts[i] = e.written(q, at)
		}
	}
	return amounts
}

// setPercentages leaves alone those that are as good as right, and has the largest of the rest make up 100.
func setPercentages(values, shares []float64) {
	var whole, sum float64
	for _, share := range shares {
		whole += share
	}
	largest := -1
	for i, share := range shares {
		percent := 100 * share / max(whole, epsilon)
		if math.Abs(percent-values[i]) > 0.005 {
			values[i] = math.Round(100*percent) / 100
			if largest < 0 || values[i] > values[largest] {
				largest = i
			}
		}
		sum += values[i]
	}
	if largest >= 0 && whole > epsilon {
		values[largest] += 100 - sum
	}
}

// setWeights picks the scale at which most weights stay as they are, or if the last is fixed, the one at which it does.
func setWeights(values, shares []float64, lastIsFixed bool) {
	scale, mostKept := 100.0, 0
	stays := func(i int, scale float64) bool { return math.Abs(scale*shares[i]-values[i]) < 1e-4 }
	for i, share := range shares {
		if share < epsilon || values[i] <= 0 || lastIsFixed && i < len(shares)-1 {
			continue
		}
		candidate, kept := values[i]/share, 0
		for k := range shares {
			if stays(k, candidate) {
				kept++
			}
		}
		if kept > mostKept || kept == mostKept && candidate > scale {
			scale, mostKept = candidate, kept
		}
	}
	for i, share := range shares {
		if !stays(i, scale) {
			values[i] = math.Ceil(100*scale*share-1e-4) / 100
		}
	}
}

// writtenMaximum returns a queue's maximum as the file has it.
func (e *edits) writtenMaximum(q *queue, label string) scheduler.Amounts {
	quota, ok := q.config.Quotas[label]
	switch {
	case q.config.MaxResources != nil:
		return *q.config.MaxResources
	case !ok:
		return scheduler.Uniform(scheduler.Percent, 100)
	}
	return quota.Maximum
}

// maximum writes a queue's maximum if it has changed, or its capacity has outgrown it, and returns its ceiling.
func (e *edits) maximum(q *queue, label string, floor, ceiling, capacity scheduler.Amounts) scheduler.Amounts {
	before := e.writtenMaximum(q, label)
	after, own := before, ceiling
	// Under Capacity's legacy mode a queue with an absolute capacity can have only an absolute maximum.
	needsAbsolute := e.perResource && !e.base.Scheduler.MixedVectors
	for _, at := range e.pools(sla.Maximum, label) {
		total, whole := float64(e.totals[label][at.dim]), ceiling[at.dim].Value
		if e.isFair() {
			whole = 1
		}
		amount := before[at.dim]
		kept := amount.Value / 100 * whole
		switch {
		case amount.Unit != scheduler.Absolute:
		case amount.Value == 0 && !e.isFair():
			kept = whole
		default:
			kept = min(amount.Value/total, whole)
		}
		// The margin keeps rounding from putting a maximum below the guarantee, which some versions of Hadoop refuse.
		above := min(floor[at.dim].Value*1.01, whole)
		most := min(e.wantedMaximum(q, at, kept, above, capacity[at.dim]), whole)
		own[at.dim].Value = most
		switch {
		case math.Abs(most-kept) < 1e-4:
		case amount.Unit == scheduler.Absolute || needsAbsolute:
			after[at.dim] = scheduler.Amount{Unit: scheduler.Absolute, Value: math.Ceil(most*total - 1e-4)}
		default:
			after[at.dim].Value = math.Round(1e4*most/whole) / 100
		}
	}
	if after == before {
		return own
	}
	for dim := range e.base.Scheduler.Types {
		if needsAbsolute && after[dim].Unit != scheduler.Absolute {
			amount := math.Floor(own[dim].Value * float64(e.totals[label][dim]))
			after[dim] = scheduler.Amount{Unit: scheduler.Absolute, Value: amount}
		}
	}
	e.set(q, forLabel(label, e.either("maximum-capacity", "maxResources")), e.spell(after, sla.Maximum, label))
	return own
}

// wantedMaximum is given the part of a pool that the queue could hold with its setting untouched, and the part that its
// parent is guaranteed.
func (e *edits) wantedMaximum(q *queue, at pool, kept, above float64, capacity scheduler.Amount) float64 {
	k := knob{q.path, sla.Maximum, at}
	most, changed := e.changed(k)
	if !changed {
		most = kept
	}
	if e.isFair() {
		return most
	}
	grew := capacity.Value > e.written(q, at).Value || e.gain(e.point, q, at) > epsilon
	if changed || grew {
		most = max(most, e.share(e.point, q, at))
	}
	if (changed || grew) && capacity.Unit == scheduler.Percent {
		most = max(most, capacity.Value/100*above)
	}
	return e.clamp(k, most)
}

// spell writes a capacity, weight or maximum as one number if it can be, and otherwise for each resource type.
func (e *edits) spell(amounts scheduler.Amounts, setting sla.Setting, label string) string {
	suffixes := map[scheduler.Unit]string{scheduler.Percent: "%", scheduler.Weight: "w"}
	first := amounts[resource.Memory]
	differs := slices.ContainsFunc(e.pools(setting, label), func(at pool) bool { return amounts[at.dim] != first })
	switch {
	case differs || first.Unit == scheduler.Absolute:
	case e.isFair() && first.Unit == scheduler.Percent, !e.isFair() && first.Unit == scheduler.Weight:
		return number(first.Value) + suffixes[first.Unit]
	default:
		return number(first.Value)
	}
	var parts []string
	for dim, t := range e.base.Scheduler.Types {
		name, amount := t.Name, amounts[dim]
		if dim == resource.Memory && !e.isFair() {
			name = "memory"
		}
		if amount.Value < resource.NoLimit {
			parts = append(parts, name+"="+number(amount.Value)+suffixes[amount.Unit])
		}
	}
	if e.isFair() {
		return strings.Join(parts, ", ")
	}
	return "[" + strings.Join(parts, ",") + "]"
}
