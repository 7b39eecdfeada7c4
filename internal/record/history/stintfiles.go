package history

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/record/trace"
)

// The work of a live application is kept in a file of its own, so that a restart does not lose it. The file goes when
// the application ends, unless it was recovered: then an export joins its files, which stay as long as the detail.
const (
	stintsDir = "stints"
	// A busy application is saved every saveEveryMs, and later by saveMsPerRun for each run time that has to be copied.
	saveEveryMs  = 5 * human.SecondMs
	saveMsPerRun = 10
	// maxSavedPerTick bounds the run times that are written each second. On a very large cluster, each application is
	// therefore saved less often.
	maxSavedPerTick = 20_000
)

// dueToSave returns as many of the applications that have moved on as a tick may save, the longest due first.
func (r *recorder) dueToSave(nowMs int64) (due []*workload) {
	for _, w := range r.apps {
		if w.changed && w.saveDueMs() <= nowMs {
			due = append(due, w)
		}
	}
	slices.SortFunc(due, func(a, b *workload) int { return cmp.Compare(a.saveDueMs(), b.saveDueMs()) })
	left := maxSavedPerTick
	for i, w := range due {
		if left <= 0 {
			return due[:i]
		}
		left -= 1 + w.weight()
	}
	return due
}

func (w *workload) saveDueMs() int64 { return max(w.nextSaveMs, w.SubmitMs+saveEveryMs) }

// save must run in the loop, or after it has ended.
func (h *History) save(w *workload, nowMs int64) {
	w.changed, w.nextSaveMs = false, nowMs+saveEveryMs+saveMsPerRun*int64(w.weight())
	h.writer.stints.save(h.recorder.cut(w, nowMs))
}

// stintFiles takes workloads without blocking, and is written out by the writer's goroutine.
type stintFiles struct {
	dir   string
	types resource.Types

	mu sync.Mutex
	// pending is by the file's name. A nil workload removes the file.
	pending map[string]*workload
}

func stintName(w *workload) string { return fmt.Sprintf("%s-%d.json", w.ID, w.recoveredMs) }

func (f *stintFiles) queue(name string, w *workload) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.put(name, w)
}

func (f *stintFiles) put(name string, w *workload) {
	if f.pending == nil {
		f.pending = map[string]*workload{}
	}
	if _, known := f.pending[name]; known || len(f.pending) < maxUncollected {
		f.pending[name] = w
	}
}

func (f *stintFiles) save(w *workload) { f.queue(stintName(w), w) }

func (f *stintFiles) ended(w *workload) {
	if w.partial && w.polledWork == nil {
		f.save(w)
	} else if w.nextSaveMs > 0 {
		f.queue(stintName(w), nil)
	}
}

// write keeps what fails for the next time.
func (f *stintFiles) write() (written int64, failure error) {
	f.mu.Lock()
	pending := f.pending
	f.pending = nil
	f.mu.Unlock()
	for name, w := range pending {
		path := filepath.Join(f.dir, name)
		if w == nil {
			_ = os.Remove(path) // pruning takes what is left
			continue
		}
		data, err := json.Marshal(w.stint(f.types))
		if err == nil {
			err = writeStint(path, data)
		}
		if err != nil {
			failure = cmp.Or(failure, err)
			f.requeue(name, w)
			continue
		}
		written += int64(len(data))
	}
	return written, failure
}

// requeue gives way to whatever has been queued for the file since.
func (f *stintFiles) requeue(name string, w *workload) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, newer := f.pending[name]; !newer {
		f.put(name, w)
	}
}

func writeStint(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// list gives each file as detail of the day on which it was last written.
func (f *stintFiles) list() (files []file) {
	entries, _ := os.ReadDir(f.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, file{
				path: filepath.Join(f.dir, entry.Name()), stream: stintsDir, bytes: info.Size(),
				dayMs: info.ModTime().UnixMilli() / human.DayMs * human.DayMs, modifiedMs: info.ModTime().UnixMilli(),
			})
		}
	}
	return files
}

// rejoin returns the whole record of each application that has lived through a restart, by id. A live one's
// latest stint is given. It also counts those of which a file cannot be read.
func (f *stintFiles) rejoin(live []*workload) (apps map[string]*trace.App, damaged int, err error) {
	entries, err := os.ReadDir(f.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, 0, err
	}
	names, latest := map[string][]string{}, map[string]*workload{}
	for _, w := range live {
		latest[w.ID.String()] = w
	}
	for _, entry := range entries {
		id, _, _ := strings.Cut(entry.Name(), "-")
		if w := latest[id]; strings.HasSuffix(entry.Name(), ".json") && (w == nil || stintName(w) != entry.Name()) {
			names[id] = append(names[id], entry.Name())
		}
	}
	apps = map[string]*trace.App{}
	for id := range names {
		if latest[id] == nil && len(names[id]) == 1 {
			continue
		}
		stints, ok := f.read(names[id])
		if w := latest[id]; w != nil {
			stints = append(stints, w.stint(f.types))
		}
		if !ok {
			damaged++
			continue
		}
		for _, next := range stints[1:] {
			stints[0].join(next)
		}
		apps[id] = stints[0].app()
	}
	return apps, damaged, nil
}

func (f *stintFiles) read(names []string) (stints []*stint, ok bool) {
	for _, name := range names {
		s := new(stint)
		data, err := os.ReadFile(filepath.Join(f.dir, name))
		if err != nil || json.Unmarshal(data, s) != nil || s.Version != stintVersion {
			return nil, false
		}
		stints = append(stints, s)
	}
	slices.SortFunc(stints, func(a, b *stint) int { return cmp.Compare(a.FromMs, b.FromMs) })
	return stints, true
}
