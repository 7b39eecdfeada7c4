package calendar

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	maxSpans = 16
	everyDay = math.MaxUint64
	// lastDay is the bit of the last day of a month. The others are numbered as the days are.
	lastDay = 32
)

// When is the times at which a window is open.
type When struct {
	text  string
	spans []span
}

// String returns the text that it was read from.
func (w When) String() string { return w.text }

// span begins on each day that is among both its weekdays and its days of the month. It may end on the next.
type span struct {
	weekdays, monthDays uint64
	fromMs, toMs        int64
}

// date is a day as the bits that it has in a span.
type date struct{ weekday, monthDay uint64 }

func dateOf(day int64) date {
	t := time.UnixMilli(day * dayMs).UTC()
	d := date{1 << t.Weekday(), 1 << t.Day()}
	if t.AddDate(0, 0, 1).Day() == 1 {
		d.monthDay |= 1 << lastDay
	}
	return d
}

func (s span) startsOn(d date) bool { return s.weekdays&d.weekday != 0 && s.monthDays&d.monthDay != 0 }

var spaceAroundSign = regexp.MustCompile(`\s*([-,])\s*`)

// ParseWhen reads spans that are separated by semicolons. Each has one or more of: days of the week, as in Mon-Fri,Sun;
// days of the month, as in 1-3,last; and hours, as in 22:00-06:00.
func ParseWhen(text string) (When, error) {
	w := When{text: strings.Join(strings.Fields(text), " ")}
	if strings.Count(text, ";") >= maxSpans {
		return When{}, fmt.Errorf("a window is limited to %d parts between semicolons", maxSpans)
	}
	for part := range strings.SplitSeq(strings.TrimSuffix(w.text, ";"), ";") {
		s, err := parseSpan(strings.Fields(spaceAroundSign.ReplaceAllString(part, "$1")))
		if err != nil {
			return When{}, err
		}
		w.spans = append(w.spans, s)
	}
	return w, nil
}

func parseSpan(words []string) (s span, err error) {
	if len(words) == 0 {
		return s, errors.New("needs days, hours or both, as in Mon-Fri 22:00-06:00")
	}
	s = span{weekdays: everyDay, monthDays: everyDay, toMs: dayMs}
	seen := map[string]bool{}
	for _, word := range words {
		kind, lower := "days of the week", strings.ToLower(word)
		switch {
		case strings.Contains(word, ":"):
			kind = "hours"
			s.fromMs, s.toMs, err = parseHours(word)
		case strings.ContainsAny(word[:1], "0123456789") || strings.HasPrefix(lower, "last"):
			kind = "days of the month"
			s.monthDays, err = parseDays(lower, monthDay, lastDay+1)
		default:
			s.weekdays, err = parseDays(lower, weekday, 7)
		}
		if err != nil {
			return s, err
		}
		if seen[kind] {
			return s, fmt.Errorf("%q gives the %s a second time: put a comma between days, "+
				"and a semicolon between parts with hours of their own", word, kind)
		}
		seen[kind] = true
	}
	return s, nil
}

var bareRange = regexp.MustCompile(`^(\d\d?)-(\d\d?)$`)

// LikeHours returns a range of days of the month that was more likely meant as hours, such as 9-17 or 22-06, and those
// hours. Both are empty if there is none. Ranges that begin on the first are common for days.
func (w When) LikeHours() (days, hours string) {
	for part := range strings.SplitSeq(spaceAroundSign.ReplaceAllString(w.text, "$1"), ";") {
		for word := range strings.FieldsSeq(part) {
			match := bareRange.FindStringSubmatch(word)
			if match == nil || match[1] == "1" || strings.Contains(part, ":") {
				continue
			}
			from, _ := strconv.Atoi(match[1]) // both are digits
			to, _ := strconv.Atoi(match[2])
			if from < 24 && to <= 24 {
				return word, fmt.Sprintf("%02d:00-%02d:00", from, to)
			}
		}
	}
	return "", ""
}

// parseDays reads a list of days and ranges. A range may go round the end of the week or month, as Fri-Mon does.
func parseDays(list string, bitOf func(string) (int, error), cycle int) (days uint64, err error) {
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, err := bitOf(from)
		if err != nil {
			return 0, err
		}
		last, err := bitOf(to)
		if err != nil {
			return 0, err
		}
		if first == lastDay && isRange {
			return 0, fmt.Errorf("%q is ambiguous: write a list such as last,1-2, or a range such as 28-last", item)
		}
		for day := first; day != last; day = (day + 1) % cycle {
			days |= 1 << day
		}
		days |= 1 << last
	}
	return days, nil
}

func weekday(word string) (int, error) {
	for day := range time.Weekday(7) {
		name := strings.ToLower(day.String())
		if word == name || word == name[:3] {
			return int(day), nil
		}
	}
	return 0, fmt.Errorf("%q is not a day of the week such as Mon", word)
}

func monthDay(word string) (int, error) {
	if word == "last" {
		return lastDay, nil
	}
	day, err := strconv.Atoi(word)
	if err != nil || day < 1 || day > 31 {
		return 0, fmt.Errorf("%q is not a day of the month from 1 to 31, or last", word)
	}
	return day, nil
}

var clock = regexp.MustCompile(`^(?:24:00(?::00)?|([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?)$`)

func parseHours(word string) (fromMs, toMs int64, err error) {
	from, to, _ := strings.Cut(word, "-")
	fromMs, toMs = clockMs(from), clockMs(to)
	switch {
	case fromMs < 0 || toMs < 0 || fromMs == dayMs:
		return 0, 0, fmt.Errorf("%q is not hours such as 22:00-06:00", word)
	case toMs <= fromMs:
		toMs += dayMs
	}
	return fromMs, toMs, nil
}

// clockMs is negative for what is not a time of day.
func clockMs(text string) int64 {
	match := clock.FindStringSubmatch(text)
	switch {
	case match == nil:
		return -1
	case match[1] == "":
		return dayMs
	}
	var seconds int64
	for _, digits := range match[1:] {
		n, _ := strconv.ParseInt(digits, 10, 64) // the seconds may be left out
		seconds = 60*seconds + n
	}
	return 1000 * seconds
}
