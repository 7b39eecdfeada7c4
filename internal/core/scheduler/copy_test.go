package scheduler

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
)

// The scheduler goes on between the turns of a copy, and the copy must be its state at the last of them.
func TestACopyInTurnsIsTheStateAtItsLastTurn(t *testing.T) {
	t.Parallel()
	longest, victims := 0, 0
	for seed := range uint64(30) {
		w := newWorld(t, seed, Policy(seed%3))
		if seed%2 == 1 {
			w = newLendingWorld(t, seed, Policy(seed%3), ReclaimOn)
		}
		c := &Copier{perTurn: 4}
		for range 400 {
			w.actWidely()
			w.run(oneOf[int64](w.rand, 0, 10, 700))
			w.Refresh()
			if !c.Turn(w.View()) {
				continue
			}
			state := c.State()
			got, want := essentials(state), essentials(w.Export())
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d: the copy differs: %s", seed, difference(got, want))
			}
			if _, _, err := New(w.cfg, 0).Import(state); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			longest, victims = max(longest, c.turns), victims+len(c.named)
			c = &Copier{perTurn: 4}
		}
	}
	if longest < 5 || victims == 0 {
		t.Errorf("the longest copy took %d turns, and %d containers were named by position", longest, victims)
	}
}

// essentials spells what a copy promises to have, in an order that does not depend on that of the containers.
func essentials(state *State) (lines []string) {
	byID := map[string]*ExportedApp{}
	spell := func(k ExportedContainer) string {
		k.InWarnings, k.Growing, k.Expected = 0, false, Expectation{}
		return fmt.Sprint(k)
	}
	for i := range state.Apps {
		a := &state.Apps[i]
		byID[a.ID.String()] = a
		for _, k := range a.Containers {
			lines = append(lines, fmt.Sprint(a.ID, spell(k)))
		}
		for _, k := range a.Asks {
			lines = append(lines, fmt.Sprint(a.ID, a.Stage, k.AskID, k.Count, k.Size))
			if k.Strict {
				lines = append(lines, fmt.Sprint(a.ID, k.Rows))
			}
			if k.Grows != 0 {
				lines = append(lines, "grows "+spell(a.Containers[k.Grows-1]))
			}
		}
	}
	for _, h := range state.Holds {
		for _, v := range h.Victims {
			lines = append(lines, "victim "+spell(byID[v.App.String()].Containers[v.Position]))
		}
	}
	slices.Sort(lines)
	for _, n := range state.Nodes {
		offer := n.Offer
		n.Offer = nil
		lines = append(lines, fmt.Sprint(n, offer))
	}
	return append(lines, fmt.Sprint(state.Jobs))
}
