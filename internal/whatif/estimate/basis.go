package estimate

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/recurring"
	"github.com/clew-project/clew/internal/core/cluster"
)

// Basis is where an application's run times come from.
type Basis string

// The bases, the best first.
const (
	EarlierRuns   Basis = "earlier-runs"
	OwnContainers Basis = "own-containers"
	Queue         Basis = "queue"
	NoBasis       Basis = "none"
)

// givesEnd reports whether a basis says enough about one application to tell its user when it will end.
func (b Basis) givesEnd() bool { return b == EarlierRuns || b == OwnContainers }

// course is one way in which an application may go: as a run did, but so many times as slowly.
// Without a profile it never ends.
type course struct {
	*profile
	scale float64
}

// outlook is all the ways in which a live application may go on.
type outlook struct {
	basis Basis
	// samples counts the runs or containers that it rests on.
	samples int
	draw    func(*dice) course
}

// dice are the chances of one run forward.
type dice struct {
	*rand.Rand
	// luck holds what the applications of one queue have in common in this run.
	luck map[string]float64
}

// sessionName matches the names that shells, notebooks and servers give themselves.
var sessionName = regexp.MustCompile(`(?i)spark[ -]?shell|livy-session|flink session|zeppelin|jupyter|` +
	`thrift ?(jdbc|server)|sparksql::|^kyuubi_`)

// isSession reports whether an application runs until somebody stops it, as far as its name and type tell.
func isSession(s *cluster.Submission) bool {
	return sessionName.MatchString(s.Name) || strings.EqualFold(s.Type, "yarn-service")
}

func jobOf(s *cluster.Submission) recurring.Job { return recurring.JobOf(s.User, s.Type, s.Name) }

// outlooksOf returns one for each of a snapshot's applications.
func outlooksOf(s *Snapshot, known *knownRuns) []outlook {
	outlooks := make([]outlook, len(s.apps))
	pools := poolsOf(s, known)
	for i := range s.apps {
		a := &s.apps[i]
		outlooks[i] = outlook{basis: NoBasis, draw: func(*dice) course { return course{} }}
		if a.isOver() || isSession(a.report.Submission) {
			continue
		}
		found := byEarlierRuns(a, known.byJob[jobOf(a.report.Submission)], s.state.NowMs)
		if found == nil {
			found = byOwnContainers(a, s.state.NowMs)
		}
		if found == nil {
			found = pools[a.Queue].outlookOf(a, s.state.NowMs)
		}
		if found != nil {
			outlooks[i] = *found
		}
	}
	return outlooks
}

// ownSpread is the standard deviation of the logarithm of the pace that an application keeps, against that so far.
const ownSpread = 0.15

// byOwnContainers takes an application to end with the tasks that it has and asks for, and those to take as long as
// its last ones. Spark's executors are no tasks: they end when they are idle.
func byOwnContainers(a *liveApp, nowMs int64) *outlook {
	if a.finished == 0 || a.running()+a.asked() == 0 || strings.EqualFold(a.report.Submission.Type, "SPARK") {
		return nil
	}
	runsMs := slices.Sorted(slices.Values(a.runsMs()))
	// Tasks that have outlasted the finished ones by far are of another kind.
	if a.running() > 0 && nowMs-a.newestTaskMs() > maxOverrun*runsMs[len(runsMs)-1] {
		return nil
	}
	own := &profile{stages: []stage{{runsMs: runsMs}}, tailMs: usualTailMs}
	return &outlook{OwnContainers, int(a.finished), func(d *dice) course {
		return course{own, d.logNormal(ownSpread)}
	}}
}

// usualTailMs is how long a master takes to end after its last task, if nothing better is known.
const usualTailMs = 1000

func (a *liveApp) newestTaskMs() (ms int64) {
	for k := range a.tasks {
		ms = max(ms, k.StartMs)
	}
	return ms
}
