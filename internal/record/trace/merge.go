package trace

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
)

// Merger joins traces, in memory. The zero Merger has none.
type Merger struct {
	parts []mergedPart
	// others are the records that are not nodes, and places says where in them each application is.
	others []Record
	places map[appKey]int
	// wholes has the places of the applications with an id of YARN's whose whole life was seen.
	wholes   map[string]int
	repeated int
}

type mergedPart struct {
	Header
	nodes []*Node
}

// appKey is more than the id, since imports and anonymised exports make up the same ids for different applications.
type appKey struct {
	id, user string
	submitMs int64
}

// yarnID has the time at which its ResourceManager started, so no two applications share it.
var yarnID = regexp.MustCompile(`^application_\d{13}_\d+$`)

// supersedes reports whether one record of an application has seen more of it than another.
func supersedes(a, other *App) bool {
	switch {
	case a.Running != other.Running:
		return other.Running
	case a.Partial != other.Partial:
		return other.Partial
	}
	return a.Running && a.RecordedMs > other.RecordedMs
}

// Add reads one trace.
func (m *Merger) Add(t Trace) error {
	if m.places == nil {
		m.places, m.wholes = map[appKey]int{}, map[string]int{}
	}
	part, before := mergedPart{Header: t.Header}, len(m.others)
	for r, err := range t.Records {
		switch {
		case err != nil:
			return err
		case len(m.others)+len(part.nodes) >= maxImportApps:
			return fmt.Errorf("a merged trace may have %d records at most", maxImportApps)
		case r.Node != nil:
			part.nodes = append(part.nodes, r.Node)
		case r.App != nil:
			m.addApp(r.App, before)
		default:
			m.others = append(m.others, r)
		}
	}
	m.parts = append(m.parts, part)
	return nil
}

// addApp looks for a twin among the records of the earlier traces, which end at before.
func (m *Merger) addApp(a *App, before int) {
	key := appKey{a.ID, a.User, a.SubmitMs}
	at, known := m.places[key]
	// Spark's log and the ResourceManager tell the submit time of one application differently.
	isWhole := !a.Partial && yarnID.MatchString(a.ID)
	if !known && isWhole {
		at, known = m.wholes[a.ID]
	}
	if !known || at >= before {
		at = len(m.others)
		m.places[key], m.others = at, append(m.others, Record{App: a})
	} else {
		m.repeated++
	}
	if supersedes(a, m.others[at].App) {
		m.others[at].App = a
	}
	if isWhole {
		m.wholes[a.ID] = at
	}
}

// Trace returns all that was added, of which there must be something.
func (m *Merger) Trace() Trace {
	slices.SortStableFunc(m.parts, func(a, b mergedPart) int { return cmp.Compare(a.FromMs, b.FromMs) })
	records := slices.Concat(m.others, m.nodes())
	untilMs := m.parts[0].ToMs
	for _, p := range m.parts {
		if p.FromMs > untilMs {
			records = append(
				records,
				Record{Gap: &Gap{FromMs: untilMs, ToMs: p.FromMs, Reason: "between two merged traces"}},
			)
		}
		untilMs = max(untilMs, p.ToMs)
	}
	return Of(m.header(), records)
}

func (m *Merger) header() Header {
	h := Header{FromMs: m.parts[0].FromMs}
	var sources []string
	add := func(list *[]string, texts ...string) {
		for _, text := range texts {
			if text != "" && !slices.Contains(*list, text) {
				*list = append(*list, text)
			}
		}
	}
	byEnd := func(a, b mergedPart) int { return cmp.Compare(a.ToMs, b.ToMs) }
	for _, p := range slices.SortedStableFunc(slices.Values(m.parts), byEnd) {
		add(&sources, strings.Split(p.Source, ", ")...)
		add(&h.Notes, p.Notes...)
		h.Damaged, h.Hadoop = h.Damaged || p.Damaged, cmp.Or(p.Hadoop, h.Hadoop)
		if h.Config != nil && p.Config != nil && !reflect.DeepEqual(h.Config, p.Config) {
			add(&h.Notes, "The merged traces have different configurations, of which the latest is kept.")
		}
		if h.Zone != "" && p.Zone != "" && h.Zone != p.Zone {
			add(&h.Notes, "The merged traces have different time zones, of which the latest is kept.")
		}
		h.ToMs, h.Config, h.Zone = p.ToMs, cmp.Or(p.Config, h.Config), cmp.Or(p.Zone, h.Zone)
		h.WorkflowTag = cmp.Or(p.WorkflowTag, h.WorkflowTag)
	}
	if m.repeated > 0 {
		add(
			&h.Notes,
			fmt.Sprintf("Of the merged applications, %s had been recorded twice.", human.Grouped(int64(m.repeated))),
		)
	}
	h.Source = strings.Join(sources, ", ")
	return h
}

// nodes gives each trace's nodes its own period, and the time until the next trace with nodes begins.
// A node is present while any trace has it.
func (m *Merger) nodes() (records []Record) {
	type word struct {
		part int
		node Node
	}
	var words []word
	parts := slices.DeleteFunc(slices.Clone(m.parts), func(p mergedPart) bool { return len(p.nodes) == 0 })
	for i, p := range parts {
		untilMs := int64(MaxTimeMs + 1)
		// A trace that covers most of the same period is another cluster's, and does not take over.
		next := slices.IndexFunc(
			parts,
			func(q mergedPart) bool { return q.ToMs > p.ToMs && 2*q.FromMs > p.FromMs+p.ToMs },
		)
		if next >= 0 {
			untilMs = max(p.ToMs, parts[next].FromMs)
		}
		for _, n := range p.nodes {
			w := word{i, *n}
			if i > 0 {
				w.node.AtMs = max(n.AtMs, p.FromMs)
			}
			if w.node.AtMs < untilMs {
				words = append(words, w)
			}
			if next >= 0 {
				words = append(words, word{i, Node{AtMs: untilMs, ID: n.ID}})
			}
		}
	}
	// At one moment the later trace goes first, so that a node which passes from one to the next never leaves.
	slices.SortStableFunc(words, func(a, b word) int {
		return cmp.Or(cmp.Compare(a.node.AtMs, b.node.AtMs), cmp.Compare(b.part, a.part))
	})
	var roster Roster
	holders := map[string]map[int]bool{}
	for _, w := range words {
		if holders[w.node.ID] == nil {
			holders[w.node.ID] = map[int]bool{}
		}
		holders[w.node.ID][w.part] = true
		if len(w.node.Size) == 0 {
			delete(holders[w.node.ID], w.part)
		}
		if len(w.node.Size) > 0 || len(holders[w.node.ID]) == 0 {
			records = append(records, roster.Update(w.node.AtMs, []*Node{&w.node}, false)...)
		}
	}
	return records
}
