package estimate

import (
	"context"

	"github.com/clew-project/clew/internal/core/scheduler"
)

// Later work never ends, so a run that waited for an application which cannot start would use up all its steps on that
// work. Such applications are found first, in runs without it, which soon come to a stop.

// quietRuns is in how many such runs an application must fail to start.
const quietRuns = leastRuns/2 + 1

// findStalled returns the applications that do not start even if nothing more is submitted, by index, each with the
// time up to which that holds.
func (f *Forecast) findStalled(ctx context.Context, config *scheduler.Config) (map[int]int64, error) {
	if f.arrivals.isEmpty() {
		return nil, nil
	}
	stalled := map[int]int64{}
	for i := range f.apps {
		if f.isAskedAbout(i) && f.apps[i].awaits() != "" {
			stalled[i] = never
		}
	}
	for seed := uint64(0); seed < quietRuns && len(stalled) > 0; seed++ {
		w, err := f.newWorld(config, seed)
		if err != nil {
			return nil, err
		}
		for i := range stalled {
			w.live[i].watch(false)
		}
		untilMs := w.run(ctx, f.stepsPerRun())
		for i := range stalled {
			stalled[i] = min(stalled[i], untilMs)
			if w.live[i].outcome.startMs != never || untilMs < f.state.NowMs+horizonMs {
				delete(stalled, i)
			}
		}
	}
	return stalled, nil
}

// untilMs returns how far a run has looked for an application's start.
func (f *Forecast) untilMs(app int, r *run) int64 { return max(r.untilMs, f.stalled[app]) }
