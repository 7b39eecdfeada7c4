package human

import (
	"errors"
	"testing"
	"time"
)

func TestNumbers(t *testing.T) {
	for text, want := range map[string]float64{
		"12": 12, " 1.5 ": 1.5, "1,5": 1.5, "1e3": 1000, "1,234.5": 1234.5, "1.234,5": 1234.5, "1\u00a0234,5": 1234.5,
		"1,234,567": 1234567, "1.234.567": 1234567, "１２": 12, "0,125": 0.125, "1234,567": 1234.567, "1 234": 1234,
	} {
		if got, err := Unknown.Number(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "NaN", "inf", "-1", "0x10", "1_0", "1,2,3", "12 34", "n/a", "1.2.3"} {
		if got, err := Point.Number(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestOneMarkBeforeThreeDigits(t *testing.T) {
	const ambiguous = -1
	for d, want := range map[Decimal][2]float64{
		LikelyPoint: {1.234, ambiguous}, Unknown: {ambiguous, ambiguous}, Point: {1.234, 1234}, Comma: {1234, 1.234},
	} {
		for i, text := range []string{"1.234", "1,234"} {
			got, err := d.Number(text)
			if errors.Is(err, ErrDecimalMark) {
				got = ambiguous
			}
			if got != want[i] {
				t.Errorf("convention %d, %q: got %v, %v", d, text, got, err)
			}
		}
	}
}

func TestDurationsAndSizes(t *testing.T) {
	for text, want := range map[string]int64{"90": 90_000, "1.5": 1500, "1h 30m": 5_400_000, "5 Minutes": 300_000, "01:02:03.5": 3_723_500, "2d": 2 * DayMs, "250ms": 250} {
		if got, err := Point.DurationMs(text, SecondMs); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "90", "1:30", "1h30", "5 mo", "h", "1e300s"} {
		if got, err := Point.DurationMs(text, 0); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
	for text, want := range map[string]int64{"512": 512, "1.5 GB": 1536, "2Gi": 2048, "1k": 1} {
		if got, err := Point.MemoryMB(text, 1); err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for ms, want := range map[int64]string{0: "0s", 850: "850ms", 4200: "4.2s", 59_900: "1m", 190_000: "3m10s", 7_500_000: "2h05m", 76 * HourMs: "3d04h"} {
		if got := Duration(ms); got != want {
			t.Errorf("%d ms: got %q, want %q", ms, got, want)
		}
	}
}

func TestTimes(t *testing.T) {
	berlin, err := Zone("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	c, want := Calendar{Zone: berlin}, time.Date(2026, 3, 14, 12, 30, 0, 0, time.UTC)
	for _, text := range []string{
		"2026-03-14 13:30", "2026-03-14T12:30:00Z", "2026-03-14 12:30:00 UTC", "2026-03-14T07:30:00.000-05:00",
		"14.03.2026 13:30:00", "14/03/2026 13:30", "3/14/2026 1:30 pm", "14 Mar 2026 13:30",
	} {
		if got, err := c.Time(text); err != nil || !got.Equal(want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	if _, err := c.Time("01/02/2026"); !errors.Is(err, ErrDateOrder) {
		t.Errorf("an ambiguous date gave %v", err)
	}
	c.Order = DayFirst
	if got, err := c.Time("01/02/2026"); err != nil || got.Month() != time.February {
		t.Errorf("day first: %v, %v", got, err)
	}
	if got, err := Moment("2d", want); err != nil || !got.Equal(want.AddDate(0, 0, -2)) {
		t.Errorf("2d: %v, %v", got, err)
	}
}

func TestLittleWorkIsNotSpeltAsNone(t *testing.T) {
	for mbSeconds, want := range map[float64]string{
		0: "0GB-s", 380: "380MB-s", 1536: "1.5GB-s", 40_000: "39GB-s", 1024 * 5400: "1.5GB-h",
	} {
		if Work(mbSeconds) != want {
			t.Errorf("got %s, want %s", Work(mbSeconds), want)
		}
	}
}
