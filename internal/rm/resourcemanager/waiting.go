package resourcemanager

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/clew-project/clew/internal/base/wait"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/rm/store"
)

const (
	// keepWaitingEvery bounds what a crash loses of who waits.
	keepWaitingEvery = time.Second
	// Applications share a record with their neighbours, so that a record stays small and most do not change.
	appsPerWaitingRecord = 32
	waitingRecords       = 2048
	// A running application may begin and end waits all day. Its stored times may be off by one part in driftParts,
	// up to maxDriftMs.
	driftParts, maxDriftMs = 10, 60_000
)

// storedWaiting is a part of cluster.Waiting.
type storedWaiting struct {
	Types resource.Types `json:",omitempty"`
	cluster.Waiting
}

func (s *State) decodeWaiting(r store.Record, types resource.Types) error {
	var part storedWaiting
	if err := json.Unmarshal(r.Value, &part); err != nil {
		return err
	}
	s.waitingKeys = append(s.waitingKeys, r.Key)
	if len(part.Types) > 0 && !slices.Equal(part.Types, types) {
		cluster.ReorderWaiting(&part.Waiting, part.Types, types)
	}
	s.waiting.Apps = append(s.waiting.Apps, part.Apps...)
	s.waiting.Episodes = append(s.waiting.Episodes, part.Episodes...)
	s.waiting.Shortages = append(s.waiting.Shortages, part.Shortages...)
	return nil
}

// splitWaiting returns the records by key.
func splitWaiting(w cluster.Waiting, types resource.Types) map[string]*storedWaiting {
	parts := map[string]*storedWaiting{}
	if len(w.Episodes) > 0 {
		parts[waitingPrefix+"episodes"] = &storedWaiting{Waiting: cluster.Waiting{Episodes: w.Episodes}}
	}
	for _, r := range w.Shortages {
		key := fmt.Sprintf("%sshortage/%d-%d", waitingPrefix, r.AtMs, r.ID)
		parts[key] = &storedWaiting{Types: types}
		parts[key].Shortages = append(parts[key].Shortages, r)
	}
	groups := map[int32][]cluster.AppWait{}
	for _, app := range w.Apps {
		group := app.ID.Seq / appsPerWaitingRecord % waitingRecords
		groups[group] = append(groups[group], app)
	}
	for group, apps := range groups {
		parts[fmt.Sprint(waitingPrefix, "apps/", group)] = &storedWaiting{Waiting: cluster.Waiting{Apps: apps}}
	}
	return parts
}

// keepWaiting stores who waits, until the term ends.
func (t *term) keepWaiting() {
	for t.writer != nil && wait.Sleep(t.ctx, keepWaitingEvery) {
		// A loop that is overloaded or has stopped is asked again, or not at all.
		if w, err := ask(t, func(v *driver.View) (cluster.Waiting, error) { return v.Waiting(), nil }); err == nil {
			t.saveWaiting(w, false)
		}
	}
}

// standsFor reports whether a stored record, which may be nil, would serve a restart about as well as the present one.
// Applications that have ended do no harm in it.
func (s *storedWaiting) standsFor(present *storedWaiting, nowMs int64) bool {
	if s == nil || len(present.Apps) == 0 {
		return false
	}
	for _, app := range present.Apps {
		i := slices.IndexFunc(s.Apps, func(old cluster.AppWait) bool { return old.ID == app.ID })
		if i < 0 || !isCloseTo(&s.Apps[i], &app, nowMs) {
			return false
		}
	}
	return true
}

// isCloseTo allows no difference in the wait for an AM, on which a queue's limit on waiting depends.
func isCloseTo(stored, present *cluster.AppWait, nowMs int64) bool {
	lacksMaster := func(w *cluster.AppWait) bool {
		return w.Class == scheduler.Admission || w.Class == scheduler.Starting
	}
	if stored.Borrowing != present.Borrowing {
		return false
	}
	if stored.Start != present.Start || lacksMaster(stored) || lacksMaster(present) || present.RegisteredMs == 0 {
		return *stored == *present
	}
	var totalMs, driftMs int64
	resumed := stored.TimesAt(nowMs)
	for class, ms := range present.TimesAt(nowMs) {
		totalMs += ms
		driftMs += max(ms-resumed[class], resumed[class]-ms)
	}
	return driftMs <= min(totalMs/driftParts, maxDriftMs)
}

// saveWaiting queues the records that have changed: with exact, at all, and otherwise by enough to matter.
func (t *term) saveWaiting(w cluster.Waiting, exact bool) {
	parts := splitWaiting(w, t.rm.settings.types)
	var changes []store.Change
	for key := range t.waiting {
		if parts[key] == nil {
			changes = append(changes, store.Change{Key: key})
		}
	}
	for key, part := range parts {
		if reflect.DeepEqual(part, t.waiting[key]) {
			continue
		}
		if !exact && t.waiting[key].standsFor(part, t.nowMs()) {
			parts[key] = t.waiting[key]
			continue
		}
		value := store.EncodeJSON(part)
		if err := store.CheckSize(store.Record{Key: key, Value: value}); err != nil {
			t.rm.log.Warn("a restart would forget some waits", "cause", err)
			continue
		}
		changes = append(changes, store.Change{Key: key, Encode: func() []byte { return value }})
	}
	t.waiting = parts
	if len(changes) > 0 {
		t.writer.Enqueue(changes, nil)
	}
}
