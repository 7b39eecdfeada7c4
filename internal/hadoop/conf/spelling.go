package conf

import (
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

// Asked returns the keys, set or not, that read looks up in a copy of the configuration. That makes the code
// which honours a key the one list of valid keys.
func (c *Config) Asked(read func(*Config)) []string {
	probe := c.Clone()
	probe.asked = new(sync.Map)
	read(probe)
	var keys []string
	for key := range probe.asked.Range {
		keys = append(keys, key.(string))
	}
	slices.Sort(keys)
	return keys
}

// Probing reports whether the configuration is being read for Asked, and perhaps for another machine. A reader
// must then look up no host and run no program.
func (c *Config) Probing() bool { return c.asked != nil }

// Nearest returns the candidate that word is likely a misspelling of, or "". Letter case and the choice of
// separator do not count as differences.
func Nearest(word string, candidates []string) string {
	plain := strings.NewReplacer("_", "-", ".", "-", " ", "-")
	normal := plain.Replace(strings.ToLower(word))
	best, tolerance := "", min(len(word)/4, 2)
	for _, candidate := range candidates {
		if max(len(candidate)-len(word), len(word)-len(candidate)) > tolerance {
			continue
		}
		if distance := levenshtein.ComputeDistance(normal, plain.Replace(strings.ToLower(candidate))); distance <= tolerance {
			best, tolerance = candidate, distance-1
		}
	}
	return best
}

// Suggest returns "; did you mean X?" for the Nearest candidate, or "".
func Suggest(word string, candidates []string) string {
	if nearest := Nearest(word, candidates); nearest != "" {
		return "; did you mean " + nearest + "?"
	}
	return ""
}
