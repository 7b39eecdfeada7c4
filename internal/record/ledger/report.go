package ledger

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/base/stats"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// Input is what Summarize works on. Records are oldest first; of two with the same ID and time, the later counts.
type Input struct {
	Types          resource.Types
	NowMs, SinceMs int64
	// Queue, if set, is a full path. It selects what was gained or lost at or below it.
	Queue string
	// MaxEntries bounds the entries that are listed, the latest first. The sums cover all.
	MaxEntries int

	Records []scheduler.PreemptionRecord
	// Open episodes count with the time that they have lasted so far.
	Episodes, Open []scheduler.Episode
}

// Report is a period's preemptions and times to guarantee.
type Report struct {
	SinceMs int64 `json:"sinceMs"`
	NowMs   int64 `json:"nowMs"`
	// Killed sums the real victims, and Observed those that observe_only would have killed.
	Killed   Cost           `json:"killed"`
	Observed Cost           `json:"observed"`
	Queues   []*QueueReport `json:"queues"`
	Entries  []Entry        `json:"entries"`
	Omitted  int            `json:"omittedEntries"`
	// Evicted sums the extra containers that gave lent memory back, and Evictions lists the latest. They are in none
	// of the figures above.
	Evicted   Cost    `json:"evicted"`
	Evictions []Entry `json:"evictions,omitempty"`
}

// Cost sums victims.
type Cost struct {
	Containers int              `json:"containers"`
	Size       resource.Amounts `json:"size"`
	// WorkSeconds is each victim's size times how long it had run.
	WorkSeconds resource.Amounts `json:"workSeconds"`

	size   resource.Vector
	workMs [resource.MaxTypes]float64
}

// QueueReport is one leaf's part.
type QueueReport struct {
	Queue    string `json:"queue"`
	Killed   Cost   `json:"killed"`
	Observed Cost   `json:"observed"`
	Evicted  Cost   `json:"evicted"`
	// Gained counts the containers that preemption made room for.
	Gained int `json:"gained"`
	// TimeToGuaranteeMs includes the episodes that are still open, of which there are OpenEpisodes.
	TimeToGuaranteeMs stats.Summary `json:"timeToGuaranteeMs"`
	OpenEpisodes      int           `json:"openEpisodes"`

	times stats.Distribution
}

// Entry is one preemption, or under observe_only one shortage.
type Entry struct {
	AtMs      int64                      `json:"atMs"`
	Observed  bool                       `json:"observed"`
	Open      bool                       `json:"open"`
	Reason    scheduler.PreemptionReason `json:"reason"`
	Partition string                     `json:"partition"`

	Beneficiary Party            `json:"beneficiary"`
	Containers  int              `json:"containers"`
	Gained      resource.Amounts `json:"gained"`
	WaitedMs    int64            `json:"waitedMs"`

	Cost Cost `json:"cost"`
	// Victims has the first maxListedVictims.
	Victims []Victim `json:"victims"`
}

const maxListedVictims = 100

// Party is an application that gained or lost.
type Party struct {
	App   string `json:"app"`
	User  string `json:"user"`
	Queue string `json:"queue"`
}

// Victim is a container that was, or would have been, killed.
type Victim struct {
	Party
	Container string           `json:"container"`
	Node      string           `json:"node"`
	Size      resource.Amounts `json:"size"`
	RanMs     int64            `json:"ranMs"`
	Master    bool             `json:"master"`
}

type summary struct {
	*Input
	*Report
	queues map[string]*QueueReport
}

// Summarize lists and sums what falls in the period. An entry that is still open falls in every period.
func Summarize(in Input) *Report {
	s := &summary{&in, &Report{SinceMs: in.SinceMs, NowMs: in.NowMs, Entries: []Entry{}}, map[string]*QueueReport{}}
	seen := map[[2]int64]bool{}
	var records []*scheduler.PreemptionRecord
	for i := range slices.Backward(in.Records) {
		r := &in.Records[i]
		key := [2]int64{r.ID, r.AtMs}
		isLatest := !seen[key] || r.Reason == ForEviction
		if isLatest && (r.AtMs >= in.SinceMs || r.Open) && s.involves(r) {
			records = append(records, r)
		}
		seen[key] = seen[key] || r.Reason != ForEviction
	}
	slices.SortStableFunc(records, func(a, b *scheduler.PreemptionRecord) int { return cmp.Compare(b.AtMs, a.AtMs) })
	for _, r := range records {
		if r.Reason == ForEviction {
			s.addEviction(r)
		} else {
			s.addRecord(r)
		}
	}
	s.addEpisodes(in.Episodes, 0)
	s.addEpisodes(in.Open, 1)
	return s.finish()
}

func (s *summary) selects(path string) bool {
	return s.Queue == "" || ids.QueueWithin(path, s.Queue)
}

func (s *summary) involves(r *scheduler.PreemptionRecord) bool {
	return s.selects(r.Beneficiary.Queue) || slices.ContainsFunc(r.Victims, func(v scheduler.Victim) bool { return s.selects(v.Queue) })
}

func (s *summary) queue(path string) *QueueReport {
	if s.queues[path] == nil {
		s.queues[path] = &QueueReport{Queue: path}
	}
	return s.queues[path]
}

func (s *summary) addRecord(r *scheduler.PreemptionRecord) {
	for i := range r.Victims {
		v := &r.Victims[i]
		total, own := &s.Killed, &s.queue(v.Queue).Killed
		if r.Observed {
			total, own = &s.Observed, &s.queue(v.Queue).Observed
		}
		total.add(v)
		own.add(v)
	}
	if !r.Observed {
		s.queue(r.Beneficiary.Queue).Gained += r.Containers
	}
	if len(s.Entries) < s.MaxEntries {
		s.Entries = append(s.Entries, s.entry(r))
	} else {
		s.Omitted++
	}
}

func partyOf(p scheduler.Party) Party {
	if p == (scheduler.Party{}) {
		return Party{}
	}
	return Party{p.App.String(), p.User, p.Queue}
}

func (s *summary) entry(r *scheduler.PreemptionRecord) Entry {
	e := Entry{
		AtMs: r.AtMs, Observed: r.Observed, Open: r.Open, Reason: r.Reason, Partition: r.Partition,
		Beneficiary: partyOf(r.Beneficiary), Containers: r.Containers, Gained: s.Types.Amounts(r.Gained), WaitedMs: r.WaitedMs, Victims: []Victim{},
	}
	if r.Open {
		e.WaitedMs += s.Input.NowMs - r.AtMs
	}
	for i, v := range r.Victims {
		if e.Cost.add(&v); i < maxListedVictims {
			e.Victims = append(e.Victims, Victim{partyOf(v.Party), v.Container.String(), v.Node.String(), s.Types.Amounts(v.Size), v.RanMs, v.AM})
		}
	}
	e.Cost.name(s.Types)
	return e
}

func (s *summary) addEpisodes(episodes []scheduler.Episode, open int) {
	for _, e := range episodes {
		if e.EndMs >= s.Input.SinceMs && s.selects(e.Queue) {
			q := s.queue(e.Queue)
			q.times.Add(e.EndMs - e.StartMs)
			q.OpenEpisodes += open
		}
	}
}

func (s *summary) finish() *Report {
	s.Killed.name(s.Types)
	s.Observed.name(s.Types)
	s.Evicted.name(s.Types)
	s.Queues = []*QueueReport{}
	for _, path := range slices.Sorted(maps.Keys(s.queues)) {
		q := s.queues[path]
		q.Killed.name(s.Types)
		q.Observed.name(s.Types)
		q.Evicted.name(s.Types)
		q.TimeToGuaranteeMs = q.times.Summary()
		s.Queues = append(s.Queues, q)
	}
	return s.Report
}

func (c *Cost) add(v *scheduler.Victim) {
	c.Containers++
	c.size.AddTimes(&v.Size, 1)
	for i, amount := range v.Size {
		c.workMs[i] += float64(amount) * float64(v.RanMs)
	}
}

func (c *Cost) name(types resource.Types) {
	var seconds resource.Vector
	for i, ms := range c.workMs {
		seconds[i] = int64(min(ms/1000, resource.NoLimit/2))
	}
	c.Size, c.WorkSeconds = types.Amounts(c.size), types.Amounts(seconds)
}
