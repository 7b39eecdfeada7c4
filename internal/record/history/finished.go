package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/clew-project/clew/internal/record/trace"
)

// FollowFinished gives visit the work of finished applications: before it returns, of about the latest most that
// have ended since fromMs, and from then on of each that ends. Some come twice, and in no order. It takes the place
// of any earlier visit, which is called from several goroutines and must not change what it is given.
func (h *History) FollowFinished(ctx context.Context, fromMs int64, most int, visit func(*trace.App)) error {
	h.finished.Store(&visit)
	if _, err := h.catchUp(ctx, nil); err != nil {
		return err
	}
	p := period{fromMs, trace.MaxTimeMs}
	files, err := h.writer.dir.filesOf(appsStream, p)
	if err != nil {
		return err
	}
	slices.SortFunc(files, func(a, b file) int {
		return cmp.Or(cmp.Compare(b.dayMs, a.dayMs), cmp.Compare(b.hourMs, a.hourMs))
	})
	for _, f := range files {
		if most <= 0 || ctx.Err() != nil {
			break
		}
		err := h.writer.dir.scanFile(f, p, func(f *frame) error {
			for line := range bytes.Lines(f.payload) {
				a := new(trace.App)
				if err := json.Unmarshal(line, a); err != nil {
					return err
				}
				visit(a)
				most--
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (h *History) tellFinished(a *trace.App) {
	visit := h.finished.Load()
	if visit != nil {
		(*visit)(a)
	}
}
