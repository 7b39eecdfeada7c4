package nodemanager

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/clew-project/clew/internal/node/journal"
	"github.com/clew-project/clew/internal/node/launch"
	"github.com/clew-project/clew/internal/node/machine"
	"github.com/clew-project/clew/internal/node/proctree"
)

// useRecord is what the running containers have used, by their ids. It is written whole, again and again, since each
// container's own journal would grow for as long as the container runs.
type useRecord struct {
	Containers map[string]use `json:"containers"`
}

func (s *settings) useJournal() string { return filepath.Join(s.stateDir(), "use") }

// readCgroup fills in what the container's cgroup knows, and returns false if it has none.
func (c *container) readCgroup(r *reading) bool {
	group := c.cgroup.Load()
	if group == nil {
		return false
	}
	now, exists := group.Use()
	r.heldBytes, r.cacheBytes, r.kernelPeakBytes, r.groupCPU = now.HeldBytes, now.CacheBytes, now.PeakBytes, now.CPU
	return exists
}

// measure samples a running container, given the processes below its helper.
func (t *containers) measure(c *container, helperPID int, processes []proctree.Process) {
	if len(processes) == 0 { // it is about to start, or has just ended
		return
	}
	helper, _ := proctree.Find(helperPID)
	r := reading{at: time.Now(), runCPU: helper.ReapedCPU}
	for _, p := range processes {
		r.runCPU += p.CPU
	}
	if !c.readCgroup(&r) {
		r.heldBytes, r.cacheBytes = machine.HeldBytes(processes)
	}
	t.tally.noteCPU(c.meter.add(r))
}

// measureEnd takes the last reading, of a container whose processes have ended. It finds the peak and the processor
// time of one that was too short for any sample.
func (t *containers) measureEnd(c *container, totals launch.Totals) {
	r := reading{at: time.Now(), runCPU: totals.CPU, final: true}
	if !totals.Ended.IsZero() {
		r.at = totals.Ended // it may have ended while no NodeManager ran
	}
	if !c.readCgroup(&r) {
		r.kernelPeakBytes = totals.LargestBytes
	}
	t.tally.noteCPU(c.meter.add(r))
}

// heldBytes is the memory of the running containers, as each was last sampled.
func (t *containers) heldBytes() (bytes int64) {
	for _, c := range t.running() {
		bytes += c.meter.read().Bytes
	}
	return bytes
}

// heldBytes is the memory in the cgroup of all containers, or 0 without one.
func (i *isolator) heldBytes() int64 {
	if i.cgroups == nil {
		return 0
	}
	return i.cgroups.HeldBytes()
}

// measureUnowned follows a sample of every container, given heldBytes from before it. Of the two totals the lesser is
// taken, so that neither growth nor an end during the sample passes for memory that has no owner.
func (i *isolator) measureUnowned(beforeBytes int64) {
	unowned := beforeBytes - i.containers.heldBytes()
	if unowned > 0 {
		unowned -= max(beforeBytes-i.heldBytes(), 0)
	}
	i.unownedBytes.Store(max(unowned, 0))
}

// saveUse stores what the running containers have used, for the next NodeManager.
func (t *containers) saveUse() {
	record := useRecord{Containers: map[string]use{}}
	for _, c := range t.running() {
		if now := c.meter.read(); now.Samples > 0 {
			record.Containers[c.id.String()] = now
		}
	}
	var err error
	if len(record.Containers) == 0 {
		err = os.Remove(t.useJournal())
	} else {
		err = journal.Create(t.useJournal(), record)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Log.Debug("cannot store what containers have used", "error", err) // the check of the disks will say so
	}
}
