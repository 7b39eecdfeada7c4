// Package recurring has the one rule by which applications are runs of the same job.
package recurring

import (
	"regexp"
	"slices"
	"strings"
)

// Job is what the runs of a recurring job have in common. It can be a map's key.
type Job struct {
	User string
	// Type is the applications' type, in capitals.
	Type string
	// Name is the Pattern of their names.
	Name string
}

// JobOf returns the job of which an application is a run. The queue is no part of it: a job may be moved.
func JobOf(user, appType, name string) Job {
	return Job{User: user, Type: strings.ToUpper(appType), Name: Pattern(name)}
}

// mark stands in a pattern for what changes from run to run.
const mark = "#"

const (
	months   = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
	weekdays = "mon|tue|wed|thu|fri|sat|sun"
	month    = `(?:` + months + `)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?`
	weekday  = `(?:` + weekdays + `)(?:day|sday|nesday|rsday|urday)?`
)

var (
	uuid = regexp.MustCompile(`(?i)[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}`)
	// An ISO time has letters between its digits, which would split it into several words.
	isoTime = regexp.MustCompile(`\d{4}-?\d\d-?\d\dT\d\d[\d:.]*Z?`)
	word    = regexp.MustCompile(`[\pL\d]+`)
	hash    = regexp.MustCompile(`^(?i)[0-9a-f]{7,}$`)
	counter = regexp.MustCompile(`^\d+(?:st|nd|rd|th)?$`)
	// Within a word, a few digits belong to the name, as in s3, v2, q17 and sha256.
	longNumber = regexp.MustCompile(`\d{4,}`)
	// A month or a weekday is part of a date only beside a number.
	dateStart = regexp.MustCompile(`(?i)(^|[^\pL\d])(?:` + weekday + `[-_/., ]+)?(?:` + month + `[-_/., ]*)?#`)
	dateEnd   = regexp.MustCompile(`(?i)#[-_/., ]*` + month + `($|[^\pL\d])`)
	marks     = regexp.MustCompile(`#(?:[-_/.,:+ ]*#)+`)
)

// Pattern returns a name with "#" in place of each date, time, id and counter.
func Pattern(name string) string {
	name = strings.Join(strings.Fields(name), " ")
	// The conditions only save time: a report finds the pattern of every application in history.
	if len(name) >= uuidLength {
		name = uuid.ReplaceAllString(name, mark)
	}
	if strings.Contains(name, "T") {
		name = isoTime.ReplaceAllString(name, mark)
	}
	name = word.ReplaceAllStringFunc(name, patternOfWord)
	if mayNameADate(name) {
		name = dateStart.ReplaceAllString(name, "${1}"+mark)
		name = dateEnd.ReplaceAllString(name, mark+"${1}")
	}
	return marks.ReplaceAllString(name, mark)
}

const uuidLength = 36

var dateWords = strings.Split(strings.ToUpper(months+"|"+weekdays), "|")

func mayNameADate(name string) bool {
	name = strings.ToUpper(name)
	return slices.ContainsFunc(dateWords, func(w string) bool { return strings.Contains(name, w) })
}

func patternOfWord(w string) string {
	switch {
	case !strings.ContainsAny(w, "0123456789"):
		return w
	case counter.MatchString(w), hash.MatchString(w):
		return mark
	}
	return longNumber.ReplaceAllString(w, mark)
}
