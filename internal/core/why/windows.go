package why

import (
	"fmt"
	"strings"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/internal/core/scheduler"
)

// Windows is the state of a configuration's windows at one time.
type Windows struct {
	Zone string `json:"zone"`
	// Sentence says which are in force, and until when.
	Sentence string   `json:"sentence"`
	Windows  []Window `json:"windows"`
}

// Window is one of them.
type Window struct {
	Name   string `json:"name"`
	When   string `json:"when"`
	LeadMs int64  `json:"leadMs"`
	// Open goes by its hours. InForce says that its settings apply, which a lead time can begin or end early.
	Open    bool `json:"open"`
	InForce bool `json:"inForce"`
	// NextMs is when InForce next changes, if it ever does. Status says the same for people.
	NextMs int64  `json:"nextMs,omitempty"`
	Status string `json:"status"`
}

// WindowsAt returns nil for a configuration that has no windows.
func WindowsAt(cfg *scheduler.Config, nowMs int64) *Windows {
	table := cfg.Timetable
	if table == nil {
		return nil
	}
	now := table.At(nowMs)
	state := &Windows{Zone: table.Zone.String(), Sentence: WindowsSentence(cfg, nowMs)}
	for i, w := range table.Windows {
		entry := Window{
			Name: w.Name, When: w.When.String(), LeadMs: w.LeadMs, Open: now.Open.Has(i), InForce: now.InForce.Has(i),
		}
		nextMs := table.FirstMs(nowMs, func(m calendar.Moment) bool { return m.InForce.Has(i) != entry.InForce })
		switch {
		case nextMs == calendar.Never && entry.InForce:
			entry.Status = "always in force"
		case nextMs == calendar.Never:
			entry.Status = "never in force"
		case entry.InForce:
			entry.NextMs, entry.Status = nextMs, "in force until "+table.Time(nextMs)
		default:
			entry.NextMs, entry.Status = nextMs, "next in force from "+table.Time(nextMs)
		}
		state.Windows = append(state.Windows, entry)
	}
	return state
}

// WindowsSentence says which windows are in force, and until when. The configuration must have some.
func WindowsSentence(cfg *scheduler.Config, nowMs int64) string {
	table := cfg.Timetable
	now := table.At(nowMs)
	text := subjectOf(table.Names(now.InForce))
	nextMs := table.FirstMs(nowMs, func(m calendar.Moment) bool { return m.InForce != now.InForce })
	if nextMs != calendar.Never {
		text += " until " + table.Time(nextMs)
	}
	if now.Leads() {
		text += ". It is lead time until " + table.Time(leadEndMs(&table.Calendar, nowMs))
	}
	return text + "."
}

func subjectOf(inForce []string) string {
	switch len(inForce) {
	case 0:
		return "No window is in force"
	case 1:
		return "Window " + inForce[0] + " is in force"
	}
	return "Windows " + human.List(inForce) + " are in force"
}

func leadEndMs(c *calendar.Calendar, nowMs int64) int64 {
	now := c.At(nowMs)
	return c.FirstMs(nowMs, func(m calendar.Moment) bool { return !m.Leads() || m.InForce != now.InForce })
}

// WindowEffect says that a limit is lower now than at some other hour.
type WindowEffect struct {
	// InForce are the windows now, and Then those from EasesMs, when more is next allowed. Either may be empty.
	InForce  []string `json:"inForce"`
	Then     []string `json:"then"`
	EasesMs  int64    `json:"easesMs"`
	Sentence string   `json:"sentence"`
}

// windowEffect returns nil if no other hour allows more.
func (w *wording) windowEffect(b *scheduler.Blocker) *WindowEffect {
	s := w.cluster.Scheduler()
	easesMs := s.WindowEasesAtMs(w.scheduled, b)
	if easesMs == calendar.Never {
		return nil
	}
	table := s.Config().Timetable
	now, then := s.Config().InForce, table.At(easesMs).InForce
	var events []string
	for _, name := range table.Names(now &^ then) {
		events = append(events, "window "+name+" ends")
	}
	for _, name := range table.Names(then &^ now) {
		events = append(events, "window "+name+" begins")
	}
	what := "The limit is lower"
	if b.Code == scheduler.ClusterFull || b.Code == scheduler.GuaranteeLent {
		what = "The queue's guarantee is lower"
	}
	return &WindowEffect{
		InForce: append([]string{}, table.Names(now)...), Then: append([]string{}, table.Names(then)...),
		EasesMs: easesMs,
		Sentence: fmt.Sprintf("%s %s: it rises in %s, at %s, when %s.", what, calendar.During(table.Names(now)),
			human.Duration(easesMs-s.NowMs()), table.Time(easesMs), human.List(events)),
	}
}

// addWindow tells the part that the hour has in a cause. What another window allows is no case of "never".
func (w *wording) addWindow(cause *Cause, from *scheduler.Cause) {
	b := from.Blocker
	cause.Window = w.windowEffect(&b)
	if cause.Window != nil {
		b.Never, cause.Never = false, false
		cause.Sentence = w.sentence(&b) + " " + cause.Window.Sentence
	}
	s := w.cluster.Scheduler()
	moment, _ := s.Windows()
	if b.Code == scheduler.GuaranteeLent && b.UntilMs == 0 && moment.Leads() && s.Config().Preemption.Enabled {
		table := s.Config().Timetable
		cause.Suggestion = strings.TrimSpace(fmt.Sprintf("It is lead time until %s. Till then nothing is preempted "+
			"that was within its queue's guarantee before. %s",
			table.Time(leadEndMs(&table.Calendar, s.NowMs())), cause.Suggestion))
	}
}

// sentenceByTheHour is for lists, and so looks at other hours only before it would say "never".
func (w *wording) sentenceByTheHour(b *scheduler.Blocker) string {
	if b.Never {
		cause := Cause{Sentence: w.sentence(b)}
		w.addWindow(&cause, &scheduler.Cause{Blocker: *b})
		return cause.Sentence
	}
	cfg := w.cluster.Scheduler().Config()
	if cfg.InForce == 0 || b.Setting == scheduler.NoSetting {
		return w.sentence(b)
	}
	window := cfg.Source(b.Setting, b.Queue, b.Partition, b.User).Window
	if window == "" {
		return w.sentence(b)
	}
	return w.sentence(b) + " Window " + window + " sets that limit."
}
