package scheduler

import (
	"slices"
	"strings"
)

// ReclaimMode says what is done with memory that containers hold and do not use.
type ReclaimMode uint8

// The modes. ReclaimObserve changes no decision.
const (
	ReclaimOff ReclaimMode = iota
	ReclaimObserve
	ReclaimOn
)

func (m ReclaimMode) String() string { return [...]string{"off", "observe", "on"}[m] }

// Reclaim holds the cluster-wide settings of lending.
type Reclaim struct {
	Mode ReclaimMode
	// MaxFactor bounds a node's regular and extra containers together, as a multiple of the node.
	MaxFactor float64
}

// QueueReclaim says which of a queue's applications may run on lent memory.
type QueueReclaim struct {
	// OptOut keeps all of them off it. Their own idle memory is lent all the same.
	OptOut bool
	// OtherTypes are application types, in lower case, that get extra containers beside those of survivorTypes.
	// "*" stands for all.
	OtherTypes []string
}

// survivorTypes are the application types of the frameworks that take a preempted container in their stride.
var survivorTypes = []string{"spark", "mapreduce", "tez", "clew-run"}

// admits reports whether applications of a type get extra containers.
func (r *QueueReclaim) admits(appType string) bool {
	matches := func(name string) bool { return name == "*" || strings.EqualFold(name, appType) }
	return slices.ContainsFunc(survivorTypes, matches) || slices.ContainsFunc(r.OtherTypes, matches)
}
