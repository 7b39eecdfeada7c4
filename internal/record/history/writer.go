package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/record/trace"
)

const (
	// maxQueuedBytes is how much waits for a slow disk before records are dropped.
	maxQueuedBytes = 32 << 20
	flushEvery     = 5 * time.Second
	// flushPatience is how long a query or a shutdown waits for the disk.
	flushPatience = 5 * time.Second
)

// writer takes frames without ever blocking, and writes them from its own goroutine.
type writer struct {
	settings Settings
	log      *slog.Logger
	dir      directory
	stints   stintFiles
	// put is dir.append, but for tests of a failing disk.
	put     func(*frame) (int64, error)
	flushes chan chan struct{}

	mu          sync.Mutex
	queue       []*frame
	queuedBytes int
	// lost spans what has been dropped since that was last written down.
	lost *trace.Gap

	// copiedBytes have come from peers since the last write.
	copiedBytes atomic.Int64

	unprunedBytes int64
	prunedAt      time.Time
	failing       bool
}

func newWriter(settings Settings, log *slog.Logger) *writer {
	w := &writer{settings: settings, log: log, dir: directory{path: settings.Dir, log: log}, flushes: make(chan chan struct{})}
	w.put, w.stints.dir = w.dir.append, filepath.Join(settings.Dir, stintsDir)
	w.dir.index.path, w.dir.index.expired = settings.IndexFile, w.settings.expired
	w.dir.owed.path = filepath.Join(settings.Dir, owedName)
	return w
}

// add queues a frame. Lines join the latest frame of their kind, since larger frames compress better.
func (w *writer) add(f *frame) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queuedBytes+len(f.payload) > maxQueuedBytes {
		w.noteLoss(f.fromMs, f.toMs, "the disk was too slow")
		return
	}
	w.queuedBytes += len(f.payload)
	for _, other := range slices.Backward(w.queue[max(len(w.queue)-32, 0):]) {
		if f.stream.isDetail() && other.stream == f.stream && other.hourMs == f.hourMs && other.toMs/human.DayMs == f.toMs/human.DayMs && len(other.payload) < 1<<20 {
			other.fromMs, other.toMs, other.payload = min(other.fromMs, f.fromMs), max(other.toMs, f.toMs), append(other.payload, f.payload...)
			return
		}
	}
	w.queue = append(w.queue, f)
}

// addLine queues a value as a line of JSON.
func (w *writer) addLine(f frame, value any) {
	line, err := json.Marshal(value)
	if err != nil {
		w.lose(f.fromMs, f.toMs, err.Error())
		return
	}
	line = append(line, '\n')
	f.payload = line
	w.add(&f)
}

// removedForRoom is the reason of a gap that the size limit has made.
const removedForRoom = "removed to stay within " + sizeKey

func (w *writer) lose(fromMs, toMs int64, reason string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noteLoss(fromMs, toMs, reason)
}

func (w *writer) noteLoss(fromMs, toMs int64, reason string) {
	if w.lost == nil {
		w.lost = &trace.Gap{FromMs: fromMs, Reason: reason}
	}
	w.lost.FromMs, w.lost.ToMs = min(w.lost.FromMs, fromMs), max(w.lost.ToMs, toMs+1)
}

// unwrittenGaps returns the loss that the disk does not know of yet.
func (w *writer) unwrittenGaps() []trace.Gap {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lost == nil {
		return nil
	}
	return []trace.Gap{*w.lost}
}

func (w *writer) run(ctx context.Context) {
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			w.write()
		case done := <-w.flushes:
			w.write()
			close(done)
		}
	}
}

// flush waits for what is queued to be written, but not for a disk that hangs. It reports whether the wait was
// long enough.
func (w *writer) flush(ctx context.Context) (finished bool) {
	ctx, cancel := context.WithTimeout(ctx, flushPatience)
	defer cancel()
	done := make(chan struct{})
	select {
	case w.flushes <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

func (w *writer) write() {
	w.mu.Lock()
	queue := w.queue
	if w.lost != nil {
		line, _ := json.Marshal(w.lost)
		queue = append(queue, &frame{stream: gapsStream, fromMs: w.lost.FromMs, toMs: w.lost.ToMs, payload: append(line, '\n')})
	}
	w.queue, w.queuedBytes, w.lost = nil, 0, nil
	w.mu.Unlock()

	var failure error
	for _, f := range queue {
		var written int64
		if failure == nil {
			written, failure = w.put(f)
		}
		if w.unprunedBytes += written; failure != nil {
			w.lose(f.fromMs, f.toMs-1, "history could not be written")
		}
	}
	written, err := w.stints.write()
	copied := w.copiedBytes.Swap(0)
	w.unprunedBytes += written + copied
	failure = cmp.Or(failure, err)
	if len(queue) > 0 || failure != nil {
		w.report(failure)
	}
	if len(queue) > 0 || failure != nil || copied > 0 {
		if time.Since(w.prunedAt) > time.Hour || w.unprunedBytes > w.settings.MaxBytes/100 {
			w.prune(time.Now())
		}
	}
}

func (w *writer) report(failure error) {
	switch {
	case failure != nil && !w.failing:
		w.log.Warn("history cannot be written, and will have a gap", "error", failure)
	case failure == nil && w.failing:
		w.log.Info("history is being written again")
	}
	w.failing = failure != nil
}

// prune removes what has expired and then, while the files are too large, the oldest detail before the oldest figures.
func (w *writer) prune(now time.Time) {
	w.prunedAt, w.unprunedBytes = now, 0
	files, _ := w.files() // a directory that cannot be read cannot be written either, and that is reported
	files = slices.DeleteFunc(files, func(f file) bool { return w.settings.expired(f, now) && w.dir.remove(f) == nil })
	for _, f := range w.settings.surplus(files) {
		if w.dir.remove(f) == nil {
			w.lose(f.dayMs, min(f.dayMs+human.DayMs-1, now.UnixMilli()), removedForRoom)
		}
	}
	_, _ = w.dir.takeStock()
}

// surplus returns the files that must go for the rest to fit.
func (s *Settings) surplus(files []file) (going []file) {
	slices.SortFunc(files, compareFiles)
	var totalBytes int64
	for _, f := range files {
		totalBytes += f.bytes
	}
	for _, detail := range []bool{true, false} {
		for _, f := range files {
			if totalBytes > s.MaxBytes && f.stream.isDetail() == detail {
				totalBytes -= f.bytes
				going = append(going, f)
			}
		}
	}
	return going
}

// scanLines decodes the lines of a stream's frames that touch a period.
func scanLines[T any](ctx context.Context, d *directory, s stream, p period, visit func(*T)) error {
	return d.scan(ctx, s, p, func(f *frame) error { return decodeLines(f, visit) })
}

func decodeLines[T any](f *frame, visit func(*T)) error {
	for line := range bytes.Lines(f.payload) {
		value := new(T)
		if err := json.Unmarshal(line, value); err != nil {
			return err
		}
		visit(value)
	}
	return nil
}
