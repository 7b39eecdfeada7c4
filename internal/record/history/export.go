package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/trace"
)

// Export returns the applications that were submitted in a period or still running at its start, with the
// nodes and the gaps. Those that run now are cut off where they stand. The records can be played once.
func (h *History) Export(ctx context.Context, fromMs, toMs int64) (trace.Trace, error) {
	var live []*workload
	header := trace.Header{Version: trace.Version, Source: "clew", Zone: human.LocalZone().String()}
	header.WorkflowTag = h.slas.tagPrefix
	state, err := h.catchUp(ctx, func(r *recorder, nowMs int64) {
		for _, w := range r.apps {
			if w.SubmitMs < toMs {
				twin := r.cut(w, nowMs)
				r.takeWork(twin)
				live = append(live, twin)
			}
		}
		if r.polled != nil {
			r.polled.Describe(&header)
		}
	})
	if err != nil {
		return trace.Trace{}, err
	}
	oldestMs := (state.nowMs - h.writer.settings.KeepDetail.Milliseconds()) / human.DayMs * human.DayMs
	known, err := h.coverage(ctx, period{max(fromMs, oldestMs), toMs}, state, appsStream, nodesStream)
	if err != nil {
		return trace.Trace{}, err
	}
	p := known.period
	x := &export{period: p, dir: &h.writer.dir, live: map[string]bool{}}
	if x.others, err = h.nodeRecords(ctx, p); err != nil {
		return trace.Trace{}, err
	}
	for _, g := range known.gaps {
		x.others = append(x.others, trace.Record{Gap: &g})
	}
	var damaged int
	if x.rejoined, damaged, err = h.writer.stints.rejoin(live); err != nil {
		return trace.Trace{}, err
	}
	for _, w := range live {
		a := cmp.Or(x.rejoined[w.ID.String()], w.app(h.types))
		x.others, x.live[a.ID] = append(x.others, trace.Record{App: a}), true
	}
	slices.SortStableFunc(x.others, func(a, b trace.Record) int { return cmp.Or(cmp.Compare(a.AtMs(), b.AtMs()), compareApps(a.App, b.App)) })
	header.FromMs, header.ToMs = p.fromMs, p.toMs
	if len(live) > 0 {
		header.Notes = append(header.Notes,
			fmt.Sprintf("What was still running (%s) ends where it stood.", human.Plural(len(live), "application")))
	}
	header.Damaged = known.damaged || damaged > 0
	if known.damaged {
		header.Notes = append(header.Notes, "History files are damaged or missing, so the gaps may have had applications.")
	}
	if damaged > 0 {
		header.Notes = append(header.Notes, fmt.Sprintf("The work before a restart is missing for %s: their files in %s are damaged.",
			human.Plural(damaged, "application"), stintsDir))
	}
	files, err := h.writer.dir.list()
	return trace.Trace{Header: header, Records: func(yield func(trace.Record, error) bool) { x.play(ctx, files, yield) }}, err
}

// compareApps orders those of one millisecond by id, after the records that are not applications.
func compareApps(a, b *trace.App) int {
	none := &trace.App{}
	a, b = cmp.Or(a, none), cmp.Or(b, none)
	return cmp.Or(cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
}

type export struct {
	period
	dir *directory
	// others are the records that are not in the files of applications, sorted.
	others []trace.Record
	live   map[string]bool
	// rejoined has the applications that lived through a restart. Their lines have only what came after it.
	rejoined map[string]*trace.App
}

// storedApp is a line of a file, which takes far less memory than what it decodes to.
type storedApp struct {
	SubmitMs int64
	ID       string
	line     []byte
}

func (x *export) play(ctx context.Context, files []file, yield func(trace.Record, error) bool) {
	byHour := map[int64][]file{}
	for _, f := range files {
		if f.stream == appsStream && f.hourMs < x.toMs && f.dayMs+human.DayMs > x.fromMs {
			byHour[f.hourMs] = append(byHour[f.hourMs], f)
		}
	}
	for _, hourMs := range slices.Sorted(maps.Keys(byHour)) {
		apps, err := x.read(byHour[hourMs])
		for i := 0; i < len(apps) && err == nil; i++ {
			a := new(trace.App)
			if err = json.Unmarshal(apps[i].line, a); err != nil || a.SubmitMs+a.RecordedMs < x.fromMs {
				continue
			}
			if whole := x.rejoined[a.ID]; whole != nil && !whole.Running {
				a = whole
			}
			if !x.playOthers(a.SubmitMs, yield) || !yield(trace.Record{App: a}, nil) {
				return
			}
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			yield(trace.Record{}, err)
			return
		}
	}
	x.playOthers(trace.MaxTimeMs, yield)
}

func (x *export) playOthers(untilMs int64, yield func(trace.Record, error) bool) bool {
	for ; len(x.others) > 0 && x.others[0].AtMs() <= untilMs; x.others = x.others[1:] {
		if !yield(x.others[0], nil) {
			return false
		}
	}
	return true
}

func (x *export) read(files []file) (apps []storedApp, err error) {
	for _, f := range files {
		err = cmp.Or(err, x.dir.scanFile(f, x.period, func(f *frame) error {
			for line := range bytes.Lines(f.payload) {
				a := storedApp{line: bytes.Clone(line)}
				if err := json.Unmarshal(line, &a); err != nil {
					return err
				} else if a.SubmitMs < x.toMs && !x.live[a.ID] {
					apps = append(apps, a)
				}
			}
			return nil
		}))
	}
	slices.SortFunc(apps, func(a, b storedApp) int {
		return cmp.Or(cmp.Compare(a.SubmitMs, b.SubmitMs), compareApps(&trace.App{ID: a.ID}, &trace.App{ID: b.ID}))
	})
	return apps, err
}

// nodeRecords returns the nodes at the start of a period, as present from the beginning of time, and their changes in it.
func (h *History) nodeRecords(ctx context.Context, p period) (records []trace.Record, err error) {
	var lines []*nodesLine
	// Each day on which the ResourceManager runs has a census.
	err = scanLines(ctx, &h.writer.dir, nodesStream, period{p.fromMs - 2*human.DayMs, p.toMs}, func(l *nodesLine) { lines = append(lines, l) })
	slices.SortStableFunc(lines, func(a, b *nodesLine) int { return cmp.Compare(a.AtMs, b.AtMs) })
	var roster trace.Roster
	for ; len(lines) > 0 && lines[0].AtMs <= p.fromMs; lines = lines[1:] {
		roster.Update(0, lines[0].Nodes, lines[0].Census)
	}
	records = new(trace.Roster).Update(0, roster.Nodes(), true)
	for _, l := range lines {
		if l.AtMs < p.toMs {
			records = append(records, roster.Update(l.AtMs, l.Nodes, l.Census)...)
		}
	}
	return records, err
}
