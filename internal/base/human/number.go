// Package human reads and writes numbers, sizes, durations and times as people spell them.
// What could mean two things is an error, never a guess.
package human

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Clean trims a text, and gives one spelling to letters, digits and spaces that have several.
func Clean(text string) string { return strings.TrimSpace(norm.NFKC.String(text)) }

// Key reduces a column's or a key's name to lower-case letters and digits.
func Key(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, Clean(name))
}

// Decimal says how to read a number such as 1,234 or 1.234, whose one mark may separate decimals or thousands.
type Decimal uint8

// The conventions. Numbers that can be read only one way mean the same under all of them.
const (
	LikelyPoint Decimal = iota // 1.234 is a fraction, and 1,234 is an error
	Unknown                    // both are errors
	Point
	Comma
)

// ErrDecimalMark is part of the error for a number that Point and Comma would read differently.
var ErrDecimalMark = errors.New("its mark could separate decimals or thousands")

// Number reads a finite number that is not negative.
func (d Decimal) Number(text string) (float64, error) {
	plain, err := d.plain(Clean(text))
	if err != nil {
		return 0, fmt.Errorf("%q is ambiguous: %w", text, err)
	}
	n, err := strconv.ParseFloat(plain, 64)
	switch {
	case err != nil || math.IsNaN(n) || math.IsInf(n, 0) || strings.ContainsAny(plain, "xX_"):
		return 0, fmt.Errorf("%q is not a number", text)
	case n < 0:
		return 0, fmt.Errorf("%q is negative", text)
	}
	return n, nil
}

// plain drops thousands marks and makes the decimal mark a point. It leaves a malformed number as it is.
func (d Decimal) plain(text string) (string, error) {
	last := strings.LastIndexAny(text, ".,")
	whole, fraction := text, ""
	if last >= 0 && strings.IndexByte(text, text[last]) == last {
		mark := text[last]
		if !strings.ContainsAny(text[:last], "., '") && isGrouped(text) {
			switch {
			case d == Unknown, d == LikelyPoint && mark == ',':
				return "", ErrDecimalMark
			case (d == Comma) != (mark == ','):
				return text[:last] + text[last+1:], nil
			}
		}
		whole, fraction = text[:last], "."+text[last+1:]
	}
	if isGrouped(whole) {
		whole = strings.Join(strings.FieldsFunc(whole, isGroupMark), "")
	}
	return whole + fraction, nil
}

func isGroupMark(r rune) bool { return strings.ContainsRune("., '", r) }

// isGrouped reports whether text is digits in groups of three, such as 12,345,678.
func isGrouped(text string) bool {
	first := strings.IndexFunc(text, isGroupMark)
	if first < 1 || first > 3 || text[0] == '0' || (len(text)-first)%4 != 0 {
		return false
	}
	for i := range len(text) {
		if i >= first && (i-first)%4 == 0 {
			if text[i] != text[first] {
				return false
			}
		} else if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return true
}

// Count reads a whole number from 0 to most.
func (d Decimal) Count(text string, most int64) (int64, error) {
	n, err := d.Number(text)
	switch {
	case err != nil:
		return 0, err
	case n != math.Trunc(n):
		return 0, fmt.Errorf("%q is not a whole number", text)
	case n > float64(most):
		return 0, fmt.Errorf("%q is more than the limit of %d", text, most)
	}
	return int64(n), nil
}

// splitUnit parts "1.5 GB" into "1.5" and "gb".
func splitUnit(text string) (number, unit string) {
	text = Clean(text)
	number = strings.TrimRightFunc(text, unicode.IsLetter)
	return number, strings.ToLower(text[len(number):])
}

// MemoryUnitMB returns the size of a unit such as g, gb or gib, or 0. All are powers of 1024, as in Java and Spark.
func MemoryUnitMB(unit string) float64 {
	switch unit {
	case "b", "bytes":
		return 1.0 / (1 << 20)
	case "k", "kb", "ki", "kib":
		return 1.0 / 1024
	case "m", "mb", "mi", "mib":
		return 1
	case "g", "gb", "gi", "gib":
		return 1 << 10
	case "t", "tb", "ti", "tib":
		return 1 << 20
	}
	return 0
}

// MemoryMB reads an amount such as 512m or 1.5 GB, rounded up. A bare number counts in units of bareMB.
func (d Decimal) MemoryMB(text string, bareMB float64) (int64, error) {
	number, unit := splitUnit(text)
	if unit != "" {
		bareMB = MemoryUnitMB(unit)
	}
	n, err := d.Number(number)
	switch {
	case errors.Is(err, ErrDecimalMark):
		return 0, err
	case err != nil || bareMB == 0:
		return 0, fmt.Errorf("%q is not an amount of memory such as 512m or 1.5g", text)
	case n*bareMB > math.MaxInt32:
		return 0, fmt.Errorf("%q is more than any node can have", text)
	}
	return int64(math.Ceil(n * bareMB)), nil
}

// Memory spells an amount as 512M, 1.5G or 2T.
func Memory(mb float64) string {
	units := "MGTP"
	for mb >= 1024 && len(units) > 1 {
		mb, units = mb/1024, units[1:]
	}
	return Short(mb) + units[:1]
}

// Work spells memory times time as 300MB-s, 40GB-s or 1.5GB-h.
func Work(mbSeconds float64) string {
	gbSeconds := mbSeconds / 1024
	switch {
	case gbSeconds >= 3600:
		return fmt.Sprintf("%.1fGB-h", gbSeconds/3600)
	case gbSeconds >= 10 || mbSeconds == 0:
	case gbSeconds >= 1:
		return Short(gbSeconds) + "GB-s"
	default:
		return fmt.Sprintf("%.0fMB-s", mbSeconds)
	}
	return fmt.Sprintf("%.0fGB-s", gbSeconds)
}

// Short spells a number with at most one decimal.
func Short(n float64) string { return strings.TrimSuffix(strconv.FormatFloat(n, 'f', 1, 64), ".0") }

// Plural writes a count with its noun: "1 node", "2 nodes".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Percent spells a fraction as 12.5%.
func Percent(fraction float64) string { return Short(100*fraction) + "%" }

// Yes reads yes or no, in the usual spellings. An empty text is no.
func Yes(text string) (bool, error) {
	switch strings.ToLower(Clean(text)) {
	case "yes", "y", "true", "on", "1":
		return true, nil
	case "no", "n", "false", "off", "0", "":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither yes nor no", text)
}
