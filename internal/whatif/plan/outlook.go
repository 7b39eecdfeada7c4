package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/queues/queueconf"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/whatif/replay"
)

// AutoReplays gives the outlook as many replays as add little to the time that the plan takes.
const AutoReplays = -1

const (
	leastAutoReplays, mostAutoReplays = 4, 30
	// A trace's bulk is its containers, and appBulk for each application. spareBulk is replayed in a few seconds, and
	// a trace of more than mostAutoBulk takes so long that the outlook must be asked for.
	appBulk, spareBulk, mostAutoBulk = 30, 1_000_000, 10_000_000
	// closeEnough is the ratio between a load that holds and one that breaks at which no more is tried between them.
	closeEnough = 1.03
)

// ladder has the loads that are tried until an SLA breaks. A replay's cost grows with the load, so low ones go first.
var ladder = []float64{1.3, 2, 3}

// Outlook is how much growth a plan stands. Each load is a multiple of that which it was made for.
type Outlook struct {
	Trend   Trend   `json:"trend"`
	SLAs    []Break `json:"slas"`
	Replays int     `json:"replays"`
	// CutShort says that more replays would have given closer figures.
	CutShort bool `json:"cutShort,omitempty"`
}

// Break is where one SLA gives way.
type Break struct {
	SLA string `json:"sla"`
	// BreaksAt is the least load that was seen to break it, or zero, and HoldsAt the most below that at which it was
	// met. For one that is missed without any growth they are one and zero.
	HoldsAt  float64 `json:"holdsAt"`
	BreaksAt float64 `json:"breaksAt,omitempty"`
	// HoldsUntilMs and BrokenByMs are when the trend reaches them, if it does.
	HoldsUntilMs int64 `json:"holdsUntilMs,omitempty"`
	BrokenByMs   int64 `json:"brokenByMs,omitempty"`
	// AddNodes, which are MoreNodes in all, were seen to meet at BreaksAt every SLA that the plan meets.
	// TooFewNodes is the most that were seen not to.
	AddNodes    []Nodes `json:"addNodes,omitempty"`
	MoreNodes   int     `json:"moreNodes,omitempty"`
	TooFewNodes int     `json:"tooFewNodes,omitempty"`
}

// prospect is the search for an Outlook.
type prospect struct {
	*search
	Outlook
	queues *queueconf.Result
	// now is the SLAs under the plan, with no more growth.
	now []sla.Result
}

func (s *search) outlook(p *Plan) (*Outlook, error) {
	budget := s.in.GrowthReplays
	if budget == AutoReplays {
		budget = autoReplays(s.bulk, s.replays)
		p.NoOutlook = budget == 0
	}
	if budget == 0 {
		return nil, nil
	}
	o := &prospect{search: s, queues: p.after, now: p.planned().Replay.SLAs}
	total := p.planned().Replay.Total
	if p.after.Scheduler.MemoryOnly {
		total = trace.Size{resource.MemoryName: total[resource.MemoryName]}
	}
	o.Trend = trendOf(wholeDays(&s.in.Trace.Header, s.records, p.file), p.FromMs, total)
	for _, r := range o.now {
		b := Break{SLA: r.Name, HoldsAt: 1}
		if !r.Met {
			b.HoldsAt, b.BreaksAt = 0, 1
		}
		o.SLAs = append(o.SLAs, b)
	}
	o.findBreaks(budget - budget/3)
	o.findNodes(budget)
	planned := s.in.Options.Growth.Times(1).Load
	for i := range o.SLAs {
		b := &o.SLAs[i]
		if b.HoldsAt > 0 {
			b.HoldsUntilMs = o.Trend.reachesMs(planned * b.HoldsAt)
		}
		if b.BreaksAt > 1 {
			b.BrokenByMs = o.Trend.reachesMs(planned * b.BreaksAt)
		}
	}
	return &o.Outlook, s.err
}

func autoReplays(bulk int64, searched int) int {
	if bulk > mostAutoBulk {
		return 0
	}
	return min(max(searched/8, int(spareBulk/max(bulk, 1)), leastAutoReplays), mostAutoReplays)
}

// replayAt returns the SLAs at a load, with more nodes. It follows nothing else, which makes it quicker than a trial.
func (o *prospect) replayAt(load float64, more []Nodes) []sla.Result {
	o.Replays++
	options := o.in.Options
	options.Steps, options.Growth = 0, options.Growth.Times(load)
	t := withMoreNodes(o.whole.Trace, more)
	c, err := replay.Run(o.ctx, t, []replay.Setup{{Name: Planned, Queues: o.queues}}, options)
	if err != nil {
		o.err = fmt.Errorf("at %s times the load: %w", replay.Factor(load), err)
		return o.now
	}
	return c.Results[0].SLAs
}

// nextLoad returns the load that tells most about the break, and how little is known without it. That is zero if
// nothing is left to try.
func (b *Break) nextLoad() (load, doubt float64) {
	if b.BreaksAt == 0 {
		at := slices.IndexFunc(ladder, func(load float64) bool { return load > b.HoldsAt })
		if at < 0 {
			return 0, 0
		}
		return ladder[at], doubtBetween(b.HoldsAt, ladder[len(ladder)-1])
	}
	if b.HoldsAt == 0 || b.BreaksAt/b.HoldsAt <= closeEnough {
		return 0, 0
	}
	return math.Round(100*math.Sqrt(b.HoldsAt*b.BreaksAt)) / 100, doubtBetween(b.HoldsAt, b.BreaksAt)
}

// doubtBetween weighs a range by how soon it comes: the SLA that breaks first matters most.
func doubtBetween(low, high float64) float64 { return math.Log(high/low) / (low * low) }

// findBreaks narrows the range of each SLA. Every replay tells of them all.
func (o *prospect) findBreaks(budget int) {
	for o.err == nil {
		var load, most float64
		for i := range o.SLAs {
			next, doubt := o.SLAs[i].nextLoad()
			if doubt > most {
				load, most = next, doubt
			}
		}
		if load == 0 {
			return
		}
		if o.Replays >= budget {
			o.CutShort = true
			return
		}
		for i, r := range o.replayAt(load, nil) {
			b := &o.SLAs[i]
			switch {
			case b.BreaksAt != 0 && load >= b.BreaksAt:
			case r.Met:
				b.HoldsAt = max(b.HoldsAt, load)
			case load > b.HoldsAt:
				b.BreaksAt = load
			default: // more load is not always worse, and it is the first break that counts
				b.HoldsAt, b.BreaksAt = 1, load
			}
		}
	}
}

// findNodes takes the breaks in the order in which they come, and gives each half of the replays that are left.
func (o *prospect) findNodes(budget int) {
	var loads []float64
	for _, b := range o.SLAs {
		if b.BreaksAt > 1 {
			loads = append(loads, b.BreaksAt)
		}
	}
	slices.Sort(loads)
	loads = slices.Compact(loads)
	for i, load := range loads {
		until := budget
		if i < len(loads)-1 {
			until = min(o.Replays+max((budget-o.Replays+1)/2, 2), budget)
		}
		tooFew, enough := o.nodesFor(load, until)
		for k := range o.SLAs {
			b := &o.SLAs[k]
			if b.BreaksAt == load {
				b.TooFewNodes, b.MoreNodes, b.AddNodes = tooFew, enough, o.inProportion(enough)
			}
		}
	}
}

// nodesFor starts from a cluster that has grown as much as the load. Enough is zero if no number was seen to be.
func (o *prospect) nodesFor(load float64, untilReplays int) (tooFew, enough int) {
	count := max(int(math.Ceil(float64(len(o.nodes))*(load-1))), 1)
	most := min(4*count, trace.MaxNodes-len(o.nodes))
	for o.err == nil && count <= most && (enough == 0 || enough-tooFew > max(1, enough/20)) {
		if o.Replays >= untilReplays {
			o.CutShort = true
			break
		}
		if o.meetsAsNow(o.replayAt(load, o.inProportion(count))) {
			enough = count
		} else {
			tooFew = count
		}
		count = 2 * count
		if enough > 0 {
			count = (tooFew + enough) / 2
		}
	}
	return tooFew, enough
}

func (o *prospect) meetsAsNow(results []sla.Result) bool {
	for i, r := range results {
		if o.now[i].Met && !r.Met {
			return false
		}
	}
	return true
}

// inProportion shares a number of new nodes out among the kinds that the cluster has.
func (o *prospect) inProportion(count int) (more []Nodes) {
	kinds := kindsOf(o.nodes)
	slices.SortStableFunc(kinds, func(a, b Nodes) int { return cmp.Compare(a.Count, b.Count) })
	var before, given int
	for _, kind := range kinds {
		before += kind.Count
		kind.Count = (count*before+len(o.nodes)/2)/len(o.nodes) - given
		given += kind.Count
		if kind.Count > 0 {
			more = append(more, kind)
		}
	}
	return more
}
