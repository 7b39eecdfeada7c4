package scheduler

import (
	"math"
	"slices"
	"testing"

	"github.com/clew-project/clew/internal/core/resource"
)

// oracle restates one partition's limits in Hadoop's terms. It takes the configuration and the nodes from the world,
// and from the scheduler only who holds and asks for what. It shares no arithmetic with the scheduler.
type oracle struct {
	w         *world
	cfg       *Config
	partition string
	total     amounts
}

// amounts are an amount of each resource type, unrounded.
type amounts [resource.MaxTypes]float64

func amountsOf(v resource.Vector) (a amounts) {
	for d := range v {
		a[d] = float64(v[d])
	}
	return a
}

func (a amounts) plus(b amounts) amounts {
	for d := range a {
		a[d] += b[d]
	}
	return a
}

func (a amounts) times(factor float64) amounts {
	for d := range a {
		a[d] *= factor
	}
	return a
}

// hair is the excess or shortfall that floating point alone can cause.
const hair = 1e-6

func roundedUp(x float64) float64   { return math.Ceil(x - hair) }
func roundedDown(x float64) float64 { return math.Floor(x + hair) }

// inSteps rounds each amount to a multiple of its step, or to a whole number where the step is zero.
func (a amounts) inSteps(steps resource.Vector, round func(float64) float64) amounts {
	for d := range a {
		step := float64(max(steps[d], 1))
		a[d] = round(a[d]/step) * step
	}
	return a
}

func (a amounts) whole(round func(float64) float64) amounts {
	return a.inSteps(resource.Vector{}, round)
}

func newOracle(w *world, partition string) oracle {
	o := oracle{w: w, cfg: w.Config(), partition: partition}
	for _, n := range w.nodes {
		if n.Partition() == partition {
			o.total = o.total.plus(amountsOf(n.Spec().Total))
		}
	}
	return o
}

// shares returns the two largest parts of the partition that a takes up, among the types that the calculator sees.
func (o oracle) shares(a amounts) (dominant, next float64) {
	for d := range a {
		if o.total[d] > 0 && (d == resource.Memory || !o.cfg.MemoryOnly) {
			share := a[d] / o.total[d]
			next = max(next, min(dominant, share))
			dominant = max(dominant, share)
		}
	}
	return dominant, next
}

func (o oracle) exceeds(a, b amounts) bool {
	dominantA, nextA := o.shares(a)
	dominantB, nextB := o.shares(b)
	return dominantA > dominantB || dominantA == dominantB && nextA > nextB
}

func (o oracle) larger(a, b amounts) amounts {
	if o.exceeds(b, a) {
		return b
	}
	return a
}

func (o oracle) smaller(a, b amounts) amounts {
	if o.exceeds(a, b) {
		return b
	}
	return a
}

// capacityQuota multiplies the percentages from the root down. The random queues use no other unit.
func (o oracle) capacityQuota(q *Queue) (guarantee, maximum amounts) {
	guarantee, maximum = o.total, o.total
	for ; q.Parent() != nil; q = q.Parent() {
		quota := q.Config().Quotas[o.partition]
		guarantee = guarantee.times(quota.Capacity[0].Value / 100)
		maximum = maximum.times(quota.Maximum[0].Value / 100)
	}
	return guarantee.whole(roundedDown), maximum.whole(roundedDown)
}

// maximum returns the most that a queue below the root may hold.
func (o oracle) maximum(q *Queue) resource.Vector {
	var most amounts
	switch cfg := q.Config(); {
	case o.cfg.Policy == Capacity:
		_, most = o.capacityQuota(q)
	case cfg.MaxResources != nil:
		most = o.total.times(cfg.MaxResources[0].Value / 100).whole(roundedDown)
	default:
		return resource.Unlimited()
	}
	limit := q.Config().MinResources // Fair raises a maximum that is below the minimum
	for d := range limit {
		limit[d] = max(limit[d], int64(most[d]))
	}
	return limit
}

// heldByUsers returns what each user of a leaf has allocated and reserved.
func (o oracle) heldByUsers(leaf *Queue) map[string]amounts {
	held := map[string]amounts{}
	for _, u := range o.w.QueueUsers(leaf, o.partition) {
		held[u.Name] = amountsOf(u.Allocated).plus(amountsOf(u.Reserved))
	}
	return held
}

func weightOf(leaf *Queue, user string) float64 {
	weight, ok := leaf.Config().UserWeights[user]
	if !ok {
		return 1
	}
	return weight
}

// isActiveIn reports whether a user of a leaf asks for anything or awaits a promotion,
// and has an application past the AM limit.
func isActiveIn(leaf *Queue, user string) bool {
	asks, admitted := false, false
	for _, a := range leaf.Apps() {
		if a.Spec().User == user {
			asks = asks || !a.Pending().IsZero() || slices.ContainsFunc(extrasAmong(a.Containers()), (*Container).Growing)
			admitted = admitted || a.Admitted()
		}
	}
	return asks && admitted
}

// userLimit is Capacity's: an equal part of what the active users hold, at least minimum-user-limit-percent of what
// the leaf holds or is guaranteed, and at most user-limit-factor times the guarantee.
func (o oracle) userLimit(leaf *Queue, user string, held map[string]amounts) amounts {
	cfg, steps := leaf.Config(), o.cfg.MinAllocation
	container := amountsOf(steps)
	guarantee, maximum := o.capacityQuota(leaf)
	capacity := o.larger(guarantee, container)

	var usedShare, activeWeight float64
	heldByActive := container
	for name, holds := range held {
		share, _ := o.shares(holds)
		usedShare += share
		if isActiveIn(leaf, name) {
			activeWeight += weightOf(leaf, name)
			heldByActive = heldByActive.plus(holds)
		}
	}
	current := o.total.times(usedShare).inSteps(steps, roundedUp)
	if o.exceeds(capacity, current) {
		current = capacity
	} else {
		current = current.plus(container)
	}
	equalPart := heldByActive.times(1 / activeWeight).whole(roundedUp)
	least := current.times(cfg.MinUserLimitPercent / 100).whole(roundedUp)
	most := capacity.times(cfg.UserLimitFactor).whole(roundedDown)
	if cfg.UserLimitFactor == -1 || guarantee == (amounts{}) {
		most = maximum.inSteps(steps, roundedDown)
	}
	limit := o.smaller(o.larger(equalPart, least), most).inSteps(steps, roundedUp)
	return limit.times(weightOf(leaf, user)).inSteps(steps, roundedDown)
}

// checkUserLimit is called before an application's grant. Only what its user already holds counts.
func checkUserLimit(t *testing.T, w *world, a *App, partition string) {
	o, user := newOracle(w, partition), a.Spec().User
	held := o.heldByUsers(a.Queue())
	limit := o.userLimit(a.Queue(), user, held)
	if o.exceeds(held[user], limit) {
		t.Fatalf("%s holds %v in %s, beyond its limit %v, and gets more", user, held[user], a.Queue().Path(), limit)
	}
}
