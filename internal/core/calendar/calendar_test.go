package calendar

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/base/human"
)

// calendarOf takes windows as NAME=WHEN, or NAME=WHEN=LEAD.
func calendarOf(t testing.TB, zone string, windows ...string) *Calendar {
	location, err := human.Zone(zone)
	if err != nil {
		t.Fatal(err)
	}
	c := &Calendar{Zone: location}
	for _, text := range windows {
		parts := append(strings.Split(text, "="), "0s")
		when, err := ParseWhen(parts[1])
		if err != nil {
			t.Fatal(err)
		}
		lead, _ := time.ParseDuration(parts[2])
		c.Windows = append(c.Windows, Window{parts[0], when, lead.Milliseconds()})
	}
	return c
}

func utcMs(text string) int64 {
	at, _ := time.Parse("2006-01-02 15:04", text)
	return at.UnixMilli()
}

func TestChanges(t *testing.T) {
	for name, c := range map[string]struct {
		zone    string
		windows []string
		from    string
		// want has each change in UTC, and the windows in force from then. A star marks a lead time.
		want string
	}{
		"a night belongs to the day on which it begins": {"UTC", []string{"n=Fri 22:00-06:00"}, "2027-01-01 03:00",
			"01-01 22:00 n|01-02 06:00 |01-08 22:00 n"},
		"the last day, in a leap year": {"+05:30", []string{"e=last"}, "2028-02-01 00:00",
			"02-28 18:30 e|02-29 18:30 |03-30 18:30 e"},
		"the last night runs into the next month": {"UTC", []string{"e=LAST 20:00-04:00"}, "2027-02-02 00:00",
			"02-28 20:00 e|03-01 04:00 "},
		"the 31st skips short months": {"UTC", []string{"e=31"}, "2027-02-01 12:00", "03-31 00:00 e|04-01 00:00 |05-31 00:00 e"},
		"the first Monday":            {"UTC", []string{"m=monday 1-7"}, "2027-01-05 12:00", "02-01 00:00 m|02-02 00:00 "},
		"days that follow one another are one opening": {"UTC", []string{"w=Sat - Sun=1h"}, "2027-01-01 12:00",
			"01-01 23:00 w*|01-02 00:00 w|01-04 00:00 "},
		"a lead time ends the window before it early": {"UTC", []string{"n=22:00-06:00=30m", "d=06:00-22:00=1h"},
			"2027-01-01 12:00", "01-01 21:30 n*|01-01 22:00 n|01-02 05:00 d*|01-02 06:00 d"},
		"a night is an hour shorter in spring": {"Europe/Berlin", []string{"n=22:00-06:00"}, "2027-03-27 12:00",
			"03-27 21:00 n|03-28 04:00 |03-28 20:00 n"},
		"and an hour longer in autumn": {"Europe/Berlin", []string{"n=22:00-06:00"}, "2027-10-30 12:00",
			"10-30 20:00 n|10-31 05:00 |10-31 21:00 n"},
		"a skipped time comes with the jump": {"Europe/Berlin", []string{"n=02:30-04:00=1h"}, "2027-03-27 12:00",
			"03-28 00:00 n*|03-28 01:00 n|03-28 02:00 "},
		"a window within the skipped hour does not open": {"Europe/Berlin", []string{"n=02:10-02:40"}, "2027-03-27 12:00",
			"03-29 00:10 n"},
		"a window within the repeated hour opens once": {"Europe/Berlin", []string{"n=02:10-02:40"}, "2027-10-30 12:00",
			"10-31 00:10 n|10-31 00:40 |11-01 01:10 n"},
		"west of Greenwich too": {"America/New_York", []string{"n=01:30-03:00"}, "2027-11-06 12:00",
			"11-07 05:30 n|11-07 08:00 |11-08 06:30 n"},
		"a day that has no midnight": {"America/Santiago", []string{"s=Sun"}, "2027-09-03 12:00",
			"09-05 04:00 s|09-06 03:00 "},
	} {
		cal := calendarOf(t, c.zone, c.windows...)
		var got []string
		for atMs := utcMs(c.from); len(got) <= strings.Count(c.want, "|"); {
			atMs = cal.NextMs(atMs)
			text := time.UnixMilli(atMs).UTC().Format("01-02 15:04 ") + strings.Join(cal.Names(cal.At(atMs).InForce), ",")
			if cal.At(atMs).Leads() {
				text += "*"
			}
			got = append(got, text)
		}
		if strings.Join(got, "|") != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, strings.Join(got, "|"), c.want)
		}
	}
}

func TestWindowThatNeverClosesHasNoChange(t *testing.T) {
	c := calendarOf(t, "Europe/Berlin", "a=06:00-06:00=1h")
	if next := c.NextMs(utcMs("2027-03-20 00:00")); next != Never {
		t.Errorf("it changes at %s", c.Time(next))
	}
}

func TestCombinations(t *testing.T) {
	c := calendarOf(t, "UTC", "n=22:00-06:00=2h", "d=06:00-22:00=2h", "rare=Fri 13 05:00-05:01", "end=last 12:00-13:00")
	if got, want := c.Combinations(), []Set{0, 1, 2, 0b101, 0b1010}; !slices.Equal(got, want) {
		t.Errorf("got %b, want %b", got, want)
	}
}

// The clock is read here minute by minute, with none of the calendar's arithmetic.
func TestAgainstTheClock(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	hours := func() string {
		return time.Date(0, 1, 1, random.IntN(6)+22, 30*random.IntN(2), 0, 0, time.UTC).Format("15:04")
	}
	zones := []string{"Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "America/Havana"}
	starts := []string{"2027-03-12 12:00", "2027-03-26 12:00", "2027-04-02 12:00", "2027-09-03 12:00",
		"2027-10-01 12:00", "2027-10-29 12:00", "2027-11-05 12:00"}
	for round := range 112 {
		var windows []string
		for _, days := range []string{"", "Sat,Sun ", "last,1-5 "} {
			windows = append(windows, "w="+days+hours()+"-"+hours()+"="+[]string{"0s", "45m", "3h"}[random.IntN(3)])
		}
		c := calendarOf(t, zones[round%4], windows...)
		combinations, fromMs := c.Combinations(), utcMs(starts[round%7])
		var shownMs, nextMs int64
		var last Moment
		for atMs := fromMs; atMs < fromMs+3*dayMs; atMs += 15 * 60_000 {
			// The latest time that the clock has shown, which stands still while an hour is repeated.
			shownMs = max(shownMs, atMs-1+c.offsetMs(atMs-1), atMs+c.offsetMs(atMs))
			now := c.At(atMs)
			if want := (&Calendar{time.UTC, c.Windows}).At(shownMs).Open; now.Open != want {
				t.Fatalf("%v at %s: %b are open, want %b", windows, c.Time(atMs), now.Open, want)
			}
			if !slices.Contains(combinations, now.Open) || !slices.Contains(combinations, now.InForce) {
				t.Fatalf("%v at %s: %b is not among %b", windows, c.Time(atMs), now, combinations)
			}
			if atMs > fromMs && (now != last) != (atMs == nextMs) {
				t.Fatalf("%v at %s: %b follows %b, and a change was due at %s", windows, c.Time(atMs), now, last, c.Time(nextMs))
			}
			if atMs == fromMs || now != last {
				last, nextMs = now, c.NextMs(atMs)
			}
		}
	}
}

func TestBadWhen(t *testing.T) {
	for text, want := range map[string]string{
		"": "needs days", "Mon;;Tue": "needs days", "22:00": "not hours", "22:00-25:00": "not hours", "24:00-01:00": "not hours",
		"Mo": "not a day of the week", "0": "not a day of the month", "32": "not a day of the month", "last-2": "ambiguous",
		"Mon Tue": "a second time", "Mon,": "not a day of the week", strings.Repeat("Mon;", 17): "limited to 16",
	} {
		if _, err := ParseWhen(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParseWhen(f *testing.F) {
	f.Add("Fri-Mon 28-2 22:00-06:00:30; last")
	f.Fuzz(func(t *testing.T, text string) {
		when, err := ParseWhen(text)
		if err != nil {
			return
		}
		if c := (&Calendar{time.UTC, []Window{{When: when}}}); len(c.Combinations()) != 2 {
			t.Errorf("%q never opens", text)
		}
	})
}
