package estimate

import (
	"slices"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/record/sla"
)

// chainMiss is a run of a chain that has kept an SLA's limit so far, and is expected to break it.
type chainMiss struct {
	sla   *sla.SLA
	steps []sla.Job
}

func (m chainMiss) has(app *cluster.AppReport) bool {
	id := app.Submission.ID.String()
	return slices.ContainsFunc(m.steps, func(j sla.Job) bool { return j.ID == id })
}

// mayBeInChain reports whether an application is live, and may be in a chain that an SLA is about.
func (s *Estimator) mayBeInChain(app *cluster.AppReport, file *sla.File) bool {
	if app.Outcome != "" || !file.HasChains() {
		return false
	}
	past, err := s.history()
	return err == nil && past.MayBeInChain(new(slaJobOf(app)))
}

// chainMisses judges each run by its finished steps and its live ones. Those that are still to come can only add to
// its times.
func (s *Estimator) chainMisses(f *Forecast, file *sla.File) (misses []chainMiss) {
	past, err := s.history()
	if err != nil || !file.HasChains() {
		return nil
	}
	var live []sla.Job
	index := map[string]int{}
	for i := range f.apps {
		if !f.apps[i].isOver() {
			j := f.soFar(i)
			live, index[j.ID] = append(live, j), i
		}
	}
	past.OpenRuns(live, func(chain *sla.Run, steps []sla.Job) {
		if chain.Finished {
			return
		}
		expected := func(r *run) sla.Job {
			later := slices.Clone(steps)
			for i, j := range steps {
				if !j.Finished {
					later[i] = f.expected(j, index[j.ID], r)
				}
			}
			return chain.With(later).Job
		}
		for _, covering := range file.SLAs {
			if covering.CoversRun(chain) && f.breaksLater(covering, &chain.Job, expected) {
				misses = append(misses, chainMiss{covering, steps})
			}
		}
	})
	return misses
}
