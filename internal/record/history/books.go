package history

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
)

// Books sum up accounts in the way that a Query asks for.
type Books struct {
	// Share is needed for a Query with Split.
	Share  BorrowedShare
	query  Query
	fromMs int64
	sums   map[bookKey]*Account
	// submitted counts applications by queue and user.
	submitted map[string]map[string]int64
}

type bookKey struct {
	atMs        int64
	queue, name string
}

// NewBooks takes the start of the first step.
func NewBooks(q Query, fromMs int64) *Books {
	return &Books{query: q, fromMs: fromMs, sums: map[bookKey]*Account{}, submitted: map[string]map[string]int64{}}
}

// Add books a whole application at its submission.
func (b *Books) Add(j *sla.Job, seconds trace.Size) {
	a := &account{Queue: j.Queue, User: j.User, Tags: j.Tags, Apps: 1, Seconds: seconds}
	if j.LentMBSeconds > 0 {
		a.Lent = trace.Size{}
		for name, all := range seconds {
			a.Lent[name] = int64(float64(all) * j.LentMBSeconds / float64(max(seconds[resource.MemoryName], 1)))
		}
	}
	b.addOver(a, j.SubmitMs, period{j.SubmitMs + j.StartDelayMs, j.SubmitMs + j.CompletionMs})
}

func (b *Books) add(a *account, atMs int64) { b.addOver(a, atMs, period{atMs, atMs}) }

// addOver also takes the period in which the resources were held.
func (b *Books) addOver(a *account, atMs int64, held period) {
	if !b.query.wants(a.Queue) {
		return
	}
	if b.submitted[a.Queue] == nil {
		b.submitted[a.Queue] = map[string]int64{}
	}
	b.submitted[a.Queue][a.User] += a.Apps
	for _, name := range a.names(b.query.By) {
		k := bookKey{queue: a.Queue, name: name}
		if b.query.ByStep {
			k.atMs = atMs - (atMs-b.fromMs)%b.query.StepMs
		}
		if b.sums[k] == nil {
			b.sums[k] = &Account{AtMs: k.atMs, Queue: a.Queue, Name: name, Seconds: trace.Size{}}
		}
		b.sums[k].Apps += a.Apps
		for typeName, seconds := range a.Seconds {
			b.sums[k].Seconds[typeName] += seconds
		}
		if b.query.Split {
			b.split(b.sums[k], a, held.fromMs, held.toMs)
		}
	}
}

// Close puts the sums into an answer.
func (b *Books) Close(u *Usage) {
	u.Accounts, u.Dominant = []Account{}, dominant(b.submitted)
	u.Split = b.query.Split
	for _, a := range b.sums {
		u.Accounts = append(u.Accounts, *a)
	}
	slices.SortFunc(u.Accounts, func(a, b Account) int {
		return cmp.Or(cmp.Compare(a.AtMs, b.AtMs), cmp.Compare(a.Queue, b.Queue),
			cmp.Compare(b.Seconds[resource.MemoryName], a.Seconds[resource.MemoryName]), cmp.Compare(a.Name, b.Name))
	})
}
