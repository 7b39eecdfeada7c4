package plan

import (
	"cmp"
	"iter"

	"github.com/clew-project/clew/internal/record/trace"
)

// The planner holds no long trace in memory. It reads it again for each replay, through these filters.

// recordsOf reads a trace once more. A failure ends the records, and the search.
func (s *search) recordsOf(t trace.Trace) iter.Seq[trace.Record] {
	return func(yield func(trace.Record) bool) {
		for r, err := range t.Records {
			s.err = cmp.Or(s.err, err)
			if err != nil || !yield(r) {
				return
			}
		}
	}
}

// filtered returns a trace with some records put first, and then those of its own that are kept.
func filtered(t trace.Trace, first []trace.Record, keep func(trace.Record) bool) trace.Trace {
	return trace.Trace{Header: t.Header, Records: func(yield func(trace.Record, error) bool) {
		for _, r := range first {
			if !yield(r, nil) {
				return
			}
		}
		for r, err := range t.Records {
			if (err != nil || keep(r)) && !yield(r, err) {
				return
			}
		}
	}}
}

// withNodes returns a trace with other nodes, which are there from the start.
func withNodes(t trace.Trace, nodes []*trace.Node) trace.Trace {
	var first []trace.Record
	for _, n := range nodes {
		early := *n
		early.AtMs = 0
		first = append(first, trace.Record{Node: &early})
	}
	return filtered(t, first, func(r trace.Record) bool { return r.Node == nil })
}

func withMoreNodes(t trace.Trace, more []Nodes) trace.Trace {
	return filtered(t, nodeRecords(more), func(trace.Record) bool { return true })
}

// bulkOf counts an application's containers, and a few more for itself. A replay's time goes by that.
func bulkOf(a *trace.App) int64 {
	bulk := int64(appBulk)
	for _, stage := range a.Stages {
		bulk += stage.Count
		for _, phase := range stage.Phases {
			bulk += phase.Width
		}
	}
	return bulk
}

func totalBulk(records iter.Seq[trace.Record]) (bulk int64) {
	for r := range records {
		if r.App != nil {
			bulk += bulkOf(r.App)
		}
	}
	return bulk
}

// survey finds the trace's bulk, and the cluster as it was when the last application was submitted, or failing that
// at the end.
func (s *search) survey() {
	var roster trace.Roster
	var since []*trace.Node
	for r := range s.records {
		if r.Node != nil {
			since = append(since, r.Node)
		}
		if r.App != nil {
			roster.Update(0, since, false)
			since = nil
			s.bulk += bulkOf(r.App)
			s.measured = s.measured || r.App.Measured()
		}
	}
	for _, n := range since {
		if len(n.Size) > 0 {
			roster.Update(0, []*trace.Node{n}, false)
		}
	}
	s.nodes = roster.Nodes()
}
