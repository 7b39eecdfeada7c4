package estimate

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/base/recurring"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/trace"
)

const (
	// pastMs is how far back runs count: far enough for four of a weekly job.
	pastMs = 29 * human.DayMs
	// The latest maxLogged runs are all kept. Of older ones, up to maxKept in all, only the latest runsPerJob of a job.
	maxLogged  = 20_000
	maxKept    = 50_000
	runsPerJob = 24
)

// Past holds the finished runs that estimates rest on, in bounded memory. It is safe for concurrent use.
type Past struct {
	types resource.Types

	mu    sync.Mutex
	kept  []*profile
	added []*profile
	// known is what kept comes to. It never changes, and is replaced once something has been added.
	known *knownRuns
}

// knownRuns is the past at one moment. Each list has the earliest submission first.
type knownRuns struct {
	log     []*profile
	byJob   map[recurring.Job][]*profile
	byQueue map[string][]*profile
}

// NewPast returns a past with no runs.
func NewPast(types resource.Types) *Past { return &Past{types: types, known: &knownRuns{}} }

// Add takes a finished application, whose queue is a full path. It may be given one twice.
func (p *Past) Add(a *trace.App) {
	run := profileOf(a, p.types)
	if run == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.added = append(p.added, run)
	if len(p.added) >= maxLogged {
		p.takeAdded()
	}
}

func (p *Past) runs() *knownRuns {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.added) > 0 {
		p.takeAdded()
	}
	return p.known
}

func (p *Past) takeAdded() {
	all := slices.Concat(p.kept, p.added)
	slices.SortFunc(all, func(a, b *profile) int {
		if a.submitMs != b.submitMs {
			return cmp.Compare(a.submitMs, b.submitMs)
		}
		return cmp.Compare(a.id, b.id)
	})
	all = slices.CompactFunc(all, func(a, b *profile) bool { return a.id == b.id && a.submitMs == b.submitMs })
	known := &knownRuns{byJob: map[recurring.Job][]*profile{}, byQueue: map[string][]*profile{}}
	p.kept, p.added, p.known = nil, nil, known
	for _, run := range slices.Backward(all) {
		if run.submitMs < all[len(all)-1].submitMs-pastMs || len(p.kept) == maxKept {
			break
		}
		isLogged := len(known.log) < maxLogged
		if isLogged {
			known.log = append(known.log, run)
			known.byQueue[run.queue] = append(known.byQueue[run.queue], run)
		}
		// A name that is only an id or a date does not say which job it is.
		isNamed := strings.ContainsFunc(run.job.Name, unicode.IsLetter)
		speaksForJob := isNamed && !run.stopped && len(known.byJob[run.job]) < runsPerJob
		if speaksForJob {
			known.byJob[run.job] = append(known.byJob[run.job], run)
		}
		if isLogged || speaksForJob {
			p.kept = append(p.kept, run)
		}
	}
	slices.Reverse(p.kept)
	slices.Reverse(known.log)
	for _, runs := range known.byJob {
		slices.Reverse(runs)
	}
	for _, runs := range known.byQueue {
		slices.Reverse(runs)
	}
}
