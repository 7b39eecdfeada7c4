package queueconf

import (
	"fmt"
	"strings"

	"github.com/clew-project/clew/internal/core/scheduler"
	"github.com/clew-project/clew/internal/hadoop/conf"
)

const reclaimPrefix = "clew.reclaim."

// The cluster's keys of lending.
const (
	ReclaimModeKey      = reclaimPrefix + "mode"
	ReclaimMaxFactorKey = reclaimPrefix + "max-factor"
)

// A queue's keys of lending. They are written as maxWaitKey is, and children inherit them.
const (
	useLentKey   = "use-lent-memory"
	lentTypesKey = "lent-memory-application-types"
)

const (
	defaultMaxFactor = 3
	// A container is started on no less than an eighth of its size, so a higher factor could only be a mistake.
	greatestMaxFactor = 10
)

// reclaim reads the cluster's settings of lending.
func (l *loader) reclaim() {
	modes := map[string]scheduler.ReclaimMode{
		"off": scheduler.ReclaimOff, "observe": scheduler.ReclaimObserve, "on": scheduler.ReclaimOn,
	}
	l.Scheduler.Reclaim = scheduler.Reclaim{
		Mode:      modes[l.OneOf(ReclaimModeKey, "observe", "off", "observe", "on")],
		MaxFactor: conf.Parse(l.Reader, ReclaimMaxFactorKey, defaultMaxFactor, parseMaxFactor),
	}
}

func parseMaxFactor(text string) (float64, error) {
	factor, err := conf.ParseFloat(text)
	if err == nil && (factor < 1 || factor > greatestMaxFactor) {
		err = fmt.Errorf("%s is not between 1 and %d", text, greatestMaxFactor)
	}
	return factor, err
}

// parseOptOut reads useLentKey. A misspelt "false" must not pass for the default.
func parseOptOut(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true":
		return false, nil
	case "false":
		return true, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// parseLentTypes splits at commas alone, since a type such as "Apache Flink" has a space.
func parseLentTypes(text string) (types []string, _ error) {
	for name := range strings.SplitSeq(strings.ToLower(text), ",") {
		name = strings.TrimSpace(name)
		if name != "" && name != "none" {
			types = append(types, name)
		}
	}
	return types, nil
}

func (p queueParser) reclaim() {
	key := func(suffix string) string { return p.q.keyUnder(p.Config, clewPrefix, suffix) }
	inherited := p.inherited().Reclaim
	p.q.config.Reclaim = scheduler.QueueReclaim{
		OptOut:     conf.Parse(p.Reader, key(useLentKey), inherited.OptOut, parseOptOut),
		OtherTypes: conf.Parse(p.Reader, key(lentTypesKey), inherited.OtherTypes, parseLentTypes),
	}
}

func readReclaim(r elementReader, q *declaredQueue) {
	own := &q.config.Reclaim
	own.OptOut = valueOf(r, q.fields["clew."+useLentKey], own.OptOut, parseOptOut)
	own.OtherTypes = valueOf(r, q.fields["clew."+lentTypesKey], own.OtherTypes, parseLentTypes)
}
