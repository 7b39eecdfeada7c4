// Package proctree lists the machine's processes by parent.
//
// The container helper uses it, so it imports almost nothing: each import would be initialised before every helper runs.
package proctree

import "time"

// Process is one process at the time of a Snapshot.
type Process struct {
	PID, Parent int
	Session     int
	Zombie      bool
	// Born tells the process from others that have had its id since the machine started.
	// It is zero where that is unknown.
	Born         int64
	Name         string
	RSSBytes     int64
	VirtualBytes int64
	CPU          time.Duration // its own, and that of the children it has reaped
	ReapedCPU    time.Duration // that of those children alone
}

// Table holds processes by the id of their parent.
type Table map[int][]Process

// Descendants returns every process below pid, parents first.
func (t Table) Descendants(pid int) []Process {
	var found []Process
	seen := map[int]bool{pid: true} // an id reused during the snapshot could close a cycle
	for next := 0; ; next++ {
		for _, child := range t[pid] {
			if !seen[child.PID] {
				seen[child.PID] = true
				found = append(found, child)
			}
		}
		if next == len(found) {
			return found
		}
		pid = found[next].PID
	}
}
