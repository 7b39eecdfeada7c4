// Package history records what a ResourceManager's queues and applications do, and answers questions about it.
//
// The loop only adds events up. Once a second a tick takes the sums out, and another goroutine appends them
// to files. Nothing here ever makes the loop wait: what cannot be written is dropped, and noted as a gap.
package history

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/record/chain"
	"github.com/clew-project/clew/internal/record/sla"
	"github.com/clew-project/clew/internal/record/trace"
	"github.com/clew-project/clew/internal/record/usage"
	"github.com/clew-project/clew/internal/record/waste"
)

const (
	keyPrefix = "clew.history."
	sizeKey   = keyPrefix + "max-size-mb"
	slaKey    = "clew.sla.file"

	// breakAfterMs is how long without a tick counts as a gap.
	breakAfterMs    = 10 * human.SecondMs
	accountsEveryMs = 5 * human.MinuteMs
)

// Settings says where history is kept, and how much of it.
type Settings struct {
	Dir                     string
	KeepFigures, KeepDetail time.Duration
	MaxBytes                int64
	// IndexFile lists the files that Dir should have. It may be empty.
	IndexFile string
	// SLAFile is judged as the cluster runs. It need not exist yet.
	SLAFile string
	// TagPrefix marks the tag that holds the id of a workflow.
	TagPrefix string
}

// ReadSettings reads the site's keys. Dir is empty if neither they nor dataDir give a place.
func ReadSettings(r *conf.Reader, dataDir string) Settings {
	const day = 24 * time.Hour
	s := Settings{
		KeepFigures: r.Duration(keyPrefix+"keep-figures", 397*day, day), KeepDetail: r.Duration(keyPrefix+"keep-detail", 35*day, day),
		MaxBytes:  int64(r.IntIn(sizeKey, 10<<10, 1, math.MaxInt32)) << 20,
		TagPrefix: r.String(chain.TagPrefixKey, ""),
	}
	if dir := r.String(keyPrefix+"dir", ""); dir != "" {
		s.Dir = r.Path(dir)
	} else if dataDir != "" {
		s.Dir = filepath.Join(dataDir, "history")
	}
	if dataDir != "" {
		s.IndexFile = filepath.Join(dataDir, "history.index")
	}
	for key, keep := range map[string]time.Duration{"keep-figures": s.KeepFigures, "keep-detail": s.KeepDetail} {
		if keep <= 0 {
			r.Errorf(keyPrefix+key, "must be more than 0")
		}
	}
	if name := r.String(slaKey, ""); name != "" {
		s.SLAFile = r.Path(name)
		if _, err := sla.Load(s.SLAFile); err != nil {
			r.Errorf(slaKey, "%v", err)
		}
	} else if r.Dir() != "" {
		s.SLAFile = r.Path("sla.yaml")
	}
	return s
}

// CheckSettings returns what history would find wrong with a site.
func CheckSettings(site *conf.Config) conf.Problems {
	r := site.Reader()
	ReadSettings(r, "")
	return r.Problems()
}

func (s *Settings) keep(of stream) time.Duration {
	if of.isDetail() {
		return s.KeepDetail
	}
	return s.KeepFigures
}

func (s *Settings) expired(f file, now time.Time) bool {
	return f.dayMs+human.DayMs < now.Add(-s.keep(f.stream)).UnixMilli()
}

// History is the record of one ResourceManager. Its methods are safe for concurrent use, but for Observe.
type History struct {
	types resource.Types
	// read runs a function in the loop. It fails on a standby.
	read     func(func(Cluster)) error
	recorder recorder
	writer   *writer
	slas     watchedSLAs
	// finished, if set, is told of each application's work as it is written.
	finished atomic.Pointer[func(*trace.App)]
	// holder and token are as in a Listing.
	holder, token string

	// mu makes ticks one at a time, and guards what they keep.
	mu sync.Mutex
	// levels have held since tickMs. minute has the figures from minuteFromMs up to then.
	levels, spareLevels  []usage.Level
	minute               *usage.Series
	minuteFromMs, tickMs int64
	accountsFromMs       int64
	// lending goes with minute.
	lending usage.Lending
	// used is each queue's real use as of usedAtMs.
	used     map[string]resource.Vector
	usedAtMs int64

	running context.Context
	stop    context.CancelFunc
	ticking sync.WaitGroup
}

// New returns a history that has yet to be started. It touches no file until it has something to write.
func New(settings Settings, types resource.Types, log *slog.Logger, read func(func(Cluster)) error) *History {
	writer := newWriter(settings, log)
	writer.stints.types = types
	return &History{
		types: types, read: read, recorder: recorder{types: types, accounts: map[accountKey]*account{}},
		writer: writer, slas: watchedSLAs{path: settings.SLAFile, log: log, tagPrefix: settings.TagPrefix}, token: rand.Text(),
	}
}

// Start begins to take figures and to write.
func (h *History) Start() {
	var ctx context.Context
	ctx, h.stop = context.WithCancel(context.Background())
	h.running = ctx
	go h.writer.run(ctx) // not waited for: it may hang on the disk
	h.ticking.Go(func() {
		// The first tick comes soon, so that the record starts with the ResourceManager.
		for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
				h.slas.refresh()
				_ = h.tick(nil) // a standby has nothing to record
				h.settleChains()
			}
		}
	})
}

// Close writes what is left. The loop must have ended.
func (h *History) Close() error {
	h.mu.Lock()
	if c := h.recorder.cluster; c != nil && h.tickMs != 0 {
		h.closeAccounts(h.recorder.openAccounts(h.tickMs), h.tickMs)
		h.store(h.recorder.collect(h.tickMs), c.NowMs())
		for _, w := range h.recorder.apps {
			if w.changed {
				h.save(w, c.NowMs())
			}
		}
		h.closeMinute()
		h.recorder.cluster = nil
	}
	h.mu.Unlock()
	h.writer.flush(context.Background())
	h.stop()
	h.ticking.Wait()
	return nil
}

// Observe takes a batch's events, in the loop.
func (h *History) Observe(c Cluster, events []cluster.Event) {
	h.recorder.follow(c)
	h.recorder.observe(events)
}

// open is what is not in the files yet.
type open struct {
	nowMs   int64
	minute  *frame
	lending lendingLine
	// accountsFromMs is where the accounts in the files end.
	accountsFromMs int64
}

// tick brings the record up to now. It also runs look, if that is not nil, in the same turn of the loop.
func (h *History) tick(look func(*recorder, *open)) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var (
		state    open
		out      harvest
		accounts []account
		// These take the longer the more containers there are, and so get turns of their own.
		toSave, toSum []*workload
	)
	err := h.read(func(c Cluster) {
		r := &h.recorder
		r.follow(c)
		if state.nowMs = c.NowMs(); h.accountsFromMs == 0 {
			h.accountsFromMs = state.nowMs
		}
		out, h.spareLevels = r.collect(state.nowMs), usage.Read(c.Scheduler(), h.spareLevels[:0])
		toSave = r.dueToSave(state.nowMs)
		if state.nowMs-h.usedAtMs >= usedEveryMs {
			toSum = slices.Collect(maps.Values(r.apps))
		}
		if state.nowMs/accountsEveryMs != h.accountsFromMs/accountsEveryMs {
			accounts, r.accounts = r.openAccounts(state.nowMs), map[accountKey]*account{}
		}
		if look != nil {
			look(r, &state)
		}
	})
	if err != nil {
		return err
	}
	if accounts != nil {
		h.closeAccounts(accounts, state.nowMs)
	}
	h.store(out, state.nowMs)
	h.inTurns(toSave, h.save)
	if state.nowMs-h.usedAtMs >= usedEveryMs {
		h.used, h.usedAtMs = h.realUse(toSum, state.nowMs-h.usedAtMs), state.nowMs
	}
	h.addUsed(h.spareLevels)
	h.advance(state.nowMs)
	h.levels, h.spareLevels = h.spareLevels, h.levels
	h.minute.Hold(h.levels, state.nowMs, state.nowMs)
	if look != nil {
		state.minute, state.accountsFromMs = h.minuteFrame(), h.accountsFromMs
		state.lending = h.minuteLending()
	}
	return nil
}

// advance adds the time since the last tick to the figures.
func (h *History) advance(nowMs int64) {
	if nowMs-h.tickMs > breakAfterMs || nowMs < h.tickMs {
		h.closeMinute()
		h.openMinute(nowMs)
	}
	for h.tickMs < nowMs {
		endMs := h.minute.FromMs + human.MinuteMs
		h.minute.Hold(h.levels, h.tickMs, min(endMs, nowMs))
		if h.tickMs = min(endMs, nowMs); h.tickMs == endMs {
			h.closeMinute()
			h.openMinute(endMs)
		}
	}
}

func (h *History) openMinute(atMs int64) {
	h.minute, h.minuteFromMs, h.tickMs = usage.NewSeries(h.types, atMs/human.MinuteMs*human.MinuteMs, human.MinuteMs, 1), atMs, atMs
}

func (h *History) minuteFrame() *frame {
	return &frame{stream: figuresStream, fromMs: h.minuteFromMs, toMs: h.tickMs, payload: encodeFigures(h.minute)}
}

func (h *History) closeMinute() {
	if h.tickMs > h.minuteFromMs {
		h.writer.add(h.minuteFrame())
		h.closeLending()
	}
}

func (h *History) closeAccounts(accounts []account, nowMs int64) {
	for i := range accounts {
		accounts[i].Seconds = trace.SizeOf(accounts[i].seconds, h.types)
	}
	if len(accounts) > 0 {
		h.writer.addLine(frame{stream: accountsStream, fromMs: h.accountsFromMs, toMs: nowMs}, accounts)
	}
	h.accountsFromMs = nowMs
}

func (h *History) store(out harvest, nowMs int64) {
	h.lending.Add(out.lending)
	if out.dropped {
		h.writer.lose(h.tickMs, nowMs, "too much happened at once")
	}
	for _, g := range out.gaps {
		h.writer.addLine(frame{stream: gapsStream, fromMs: g.FromMs, toMs: g.ToMs}, g)
	}
	for _, w := range out.ended {
		h.writer.stints.ended(w)
		o := outcomeOf(w, h.types)
		h.writer.addLine(frame{stream: outcomesStream, fromMs: w.SubmitMs, toMs: w.finishMs}, o)
		if len(w.report.Attempts) > 0 { // one that was rejected asked nothing of the cluster
			h.slas.add(&o.Job)
			a := w.app(h.types)
			h.tellFinished(a)
			hourMs := a.SubmitMs / human.HourMs * human.HourMs
			h.writer.addLine(frame{stream: appsStream, fromMs: a.SubmitMs, toMs: w.finishMs, hourMs: hourMs}, a)
		}
		if len(w.sizes) > 0 {
			run := waste.RunOf(w.report, w.sizes)
			run.EndMs = w.finishMs
			h.writer.addLine(frame{stream: useStream, fromMs: w.finishMs, toMs: w.finishMs}, run)
		}
	}
	for _, line := range out.ledger {
		h.writer.addLine(frame{stream: ledgerStream, fromMs: line.atMs(), toMs: line.atMs()}, line)
	}
	for _, line := range out.nodes {
		h.writer.addLine(frame{stream: nodesStream, fromMs: line.AtMs, toMs: line.AtMs}, line)
	}
}

func (l *ledgerLine) atMs() int64 {
	if l.Episode != nil {
		return l.Episode.EndMs
	}
	return l.Preemption.AtMs
}

// catchUp makes the files complete but for what it returns, and lets look see the loop's state at that moment.
func (h *History) catchUp(ctx context.Context, look func(*recorder, int64)) (state *open, err error) {
	err = h.tick(func(r *recorder, o *open) {
		if state = o; look != nil {
			look(r, o.nowMs)
		}
	})
	h.writer.flush(ctx)
	return state, err
}
