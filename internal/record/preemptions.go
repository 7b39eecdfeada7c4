package record

import (
	"context"
	"errors"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/record/driver"
	"github.com/clew-project/clew/internal/record/history"
	"github.com/clew-project/clew/internal/record/ledger"
	"github.com/clew-project/clew/internal/record/trace"
)

// recentLedger belongs to the loop.
type recentLedger struct {
	ledger.Book
	termMs int64
}

// follow starts afresh in each term: an entry that was open in an earlier one would never close.
func (l *recentLedger) follow(v *driver.View) {
	if l.termMs != v.StartMs {
		*l = recentLedger{termMs: v.StartMs}
	}
}

func (l *recentLedger) observe(v *driver.View, events []cluster.Event) {
	l.follow(v)
	for i := range events {
		switch e := &events[i]; e.Kind {
		case cluster.Preemption:
			l.Add(e.Preemption)
		case cluster.ContainerEnded:
			if e.Evicted {
				l.Add(ledger.EvictionOf(e))
			}
		case cluster.GuaranteeEpisode:
			l.AddEpisode(*e.Episode)
		}
	}
}

// Ledger is the preemptions and episodes that are known, ready to be summed up.
type Ledger struct {
	ledger.Input
	// KnownSinceMs is how far back it is whole.
	KnownSinceMs int64
	// Gaps are where damaged files of history leave entries out.
	Gaps []trace.Gap
}

// RecentLedger returns the part that is in memory. It must run in the driver's loop.
func (k *Keeper) RecentLedger(v *driver.View) *Ledger {
	k.recent.follow(v)
	return &Ledger{
		Input: ledger.Input{
			NowMs: v.NowMs(), Records: k.recent.Records, Episodes: k.recent.Episodes,
			Open: ledger.OpenEpisodes(v.Scheduler()),
		},
		KnownSinceMs: max(v.StartMs, k.recent.DroppedToMs),
	}
}

// AddEarlier adds from history what came between l.SinceMs and the start of the ledger in memory.
func (k *Keeper) AddEarlier(ctx context.Context, l *Ledger) error {
	if k.history == nil || l.SinceMs >= l.KnownSinceMs {
		return nil
	}
	records, episodes, err := k.history.Ledger(ctx, l.SinceMs, l.KnownSinceMs)
	if errors.Is(err, history.ErrTooMuch) {
		return nil // KnownSinceMs says what the answer covers
	}
	if err != nil {
		return err
	}
	for i := range records {
		records[i].Open = false // if it still is, the ledger in memory has it too
	}
	l.Records = append(records, l.Records...)
	l.Episodes = append(episodes, l.Episodes...)
	l.Gaps, err = k.history.LedgerDamage(ctx, l.SinceMs, l.KnownSinceMs)
	l.KnownSinceMs = min(l.KnownSinceMs, k.history.DetailSinceMs())
	return err
}
