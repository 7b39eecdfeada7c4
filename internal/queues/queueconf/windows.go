package queueconf

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/clew-project/clew/internal/base/human"
	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
	"github.com/clew-project/clew/internal/queues/placement"
)

// The names of the settings that define windows. They follow "clew.scheduler." in a key, and "clew." in an element.
const (
	WindowList = "windows"
	WindowZone = "windows.zone"
	WindowWhen = "when"
	WindowLead = "lead-time"
)

const (
	maxCombinations = 64
	// maxWindowQueues bounds queues times combinations, since each combination is parsed and kept whole.
	maxWindowQueues = 200_000
)

// InWindow returns the name of one window's setting.
func InWindow(window, setting string) string { return "window." + window + "." + setting }

// WindowKey returns the key of capacity-scheduler.xml for a setting of windows, or with InWindow of one.
func WindowKey(name string) string { return clewPrefix + name }

// WindowElement is WindowKey for the Fair Scheduler's file.
func WindowElement(name string) string { return "clew." + name }

// IsWindowKey reports whether a key defines a window, or sets something in one.
func IsWindowKey(key string) bool { return strings.HasPrefix(key, clewPrefix+"window") }

var windowName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// windowReader reads the definitions of windows, whichever way the scheduler's file spells them.
type windowReader struct {
	*conf.Reader
	key func(name string) string
}

// calendar returns nil if there are no windows, or their definitions have a fault.
func (r windowReader) calendar() *calendar.Calendar {
	listKey, zoneKey := r.key(WindowList), r.key(WindowZone)
	names := r.Strings(listKey, "")
	c := &calendar.Calendar{Zone: conf.Parse(r.Reader, zoneKey, nil, parseZone)}
	switch {
	case len(names) == 0:
		return nil
	case len(names) > calendar.MaxWindows:
		r.Errorf(listKey, "lists %d windows, and the limit is %d", len(names), calendar.MaxWindows)
		return nil
	case r.String(zoneKey, "") == "":
		r.Errorf(listKey, "needs %s, a time zone such as Europe/Berlin or UTC", zoneKey)
	}
	for i, name := range names {
		switch {
		case !windowName.MatchString(name):
			r.Errorf(listKey, "%q is not a name of up to 64 letters, digits, - and _", name)
		case slices.Contains(names[:i], name):
			r.Errorf(listKey, "%s is listed twice", name)
		default:
			c.Windows = append(c.Windows, r.window(name))
		}
	}
	if r.Err() != nil {
		return nil
	}
	return c
}

// parseZone refuses the machine's own zone, in which the two of a pair, and a replay, could disagree.
func parseZone(name string) (*time.Location, error) {
	if name == "Local" {
		return nil, fmt.Errorf("%q differs between machines: name a zone such as Europe/Berlin", name)
	}
	return human.Zone(name)
}

func (r windowReader) window(name string) calendar.Window {
	whenKey, leadKey := r.key(InWindow(name, WindowWhen)), r.key(InWindow(name, WindowLead))
	if r.String(whenKey, "") == "" {
		r.Errorf(r.key(WindowList), "window %s needs %s, such as Mon-Fri 22:00-06:00", name, whenKey)
		return calendar.Window{}
	}
	w := calendar.Window{
		Name: name, When: conf.Parse(r.Reader, whenKey, calendar.When{}, calendar.ParseWhen),
		LeadMs: conf.Parse(r.Reader, leadKey, 0, parseLead),
	}
	days, hours := w.When.LikeHours()
	if days != "" {
		r.Warnf(whenKey, "%s means days of the month: write %s for hours, or add 00:00-24:00 for whole days", days, hours)
	}
	if w.LeadMs < 0 || w.LeadMs > calendar.MaxLeadMs {
		r.Errorf(leadKey, "must be from 0 to %s", human.Duration(calendar.MaxLeadMs))
	}
	return w
}

// parseLead takes a time as the commands print it, such as 1h10m. A bare 30 could be meant in any unit.
func parseLead(text string) (int64, error) {
	if text == "0" {
		return 0, nil
	}
	return human.Point.DurationMs(text, 0)
}

// unlisted returns the warning for a setting whose window the calendar lacks, or "" if it has it.
func unlisted(c *calendar.Calendar, window, listKey string) string {
	var names []string
	if c != nil {
		names = c.Names(^calendar.Set(0))
	}
	if slices.Contains(names, window) {
		return ""
	}
	return fmt.Sprintf("has no effect: %s does not list %s%s", listKey, window, conf.Suggest(window, names))
}

// loadVariants parses the configuration once for each combination of windows that can occur. Load is given a loader
// of its own and the windows, of which a later one goes over an earlier, and returns what it found wrong.
func (l *loader) loadVariants(
	r windowReader, c *calendar.Calendar, queues int, load func(in *loader, windows []string) conf.Problems,
) {
	if c == nil || l.Err() != nil || r.Err() != nil {
		return // a fault of the plain settings would be found again in each combination
	}
	sets := c.Combinations()[1:]
	if most := min(maxCombinations, maxWindowQueues/queues); len(sets) > most {
		r.Errorf(r.key(WindowList), "the windows overlap in %d ways, and the limit is %d "+
			"(%d, or fewer if that times the number of queues exceeds %d)",
			len(sets), most, maxCombinations, maxWindowQueues)
		return
	}
	table := &scheduler.Timetable{Calendar: *c, Variants: map[calendar.Set]scheduler.Variant{0: variantOf(l.Scheduler)}}
	// A fault is told once, for the fewest windows that have it.
	told := map[conf.Problem]bool{}
	for _, p := range l.Problems() {
		told[p] = true
	}
	for _, set := range sets {
		in := &loader{Reader: l.Clone().Reader(), memory: l.memory}
		in.Files = l.Files
		in.Scheduler = &scheduler.Config{Policy: l.Scheduler.Policy}
		in.Placement = &placement.Policy{Scheduler: l.Scheduler.Policy}
		for _, p := range load(in, c.Names(set)) {
			if !told[p] {
				told[p] = true
				p.Message = calendar.During(c.Names(set)) + ": " + p.Message
				l.Report(p)
			}
		}
		table.Variants[set] = variantOf(in.Scheduler)
	}
	l.Scheduler.Timetable = table
}

func variantOf(c *scheduler.Config) scheduler.Variant {
	return scheduler.Variant{Root: c.Root, DynamicQueue: c.DynamicQueue, Source: c.Source}
}

// During returns the configuration with the settings of some windows at all hours. They must be one of its
// combinations. With none, it is the configuration as Hadoop reads it.
func (r *Result) During(windows calendar.Set) *Result {
	fixed := *r
	fixed.Scheduler = r.Scheduler.During(windows).Fixed()
	return &fixed
}
