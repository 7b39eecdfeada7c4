package nodemanager

import (
	"errors"
	"maps"
	"syscall"
	"time"

	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/core/resource"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// grantsExtra reports whether a grant is of lent memory.
func grantsExtra(grant *yarnpb.ContainerTokenIdentifier) bool {
	return grant.GetExecutionType() == yarnpb.ExecutionType_OPPORTUNISTIC
}

// loan is an extra container that has a process, or is about to.
type loan struct {
	*container
	sizeMB int64
}

func (l loan) heldMB() int64 {
	group := l.cgroup.Load()
	if group == nil {
		return 0
	}
	return wholeMB(group.HeldBytes())
}

// loans are the node's extra containers at one moment.
type loans struct {
	live, dying           []loan // those that are dying have been evicted
	regularMB, capacityMB int64
}

// overbookedMB is by how much the sizes of regular and live extra containers exceed the node's.
func (l loans) overbookedMB() int64 {
	total := l.regularMB
	for _, each := range l.live {
		total += each.sizeMB
	}
	return total - l.capacityMB
}

// largestMB is the size of the largest live extra container.
func (l loans) largestMB() (most int64) {
	for _, each := range l.live {
		most = max(most, each.sizeMB)
	}
	return most
}

func (t *containers) lent() loans {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := loans{regularMB: t.admitted[resource.Memory], capacityMB: t.capacity[resource.Memory]}
	for c := range t.extras {
		each := loan{c, c.size[resource.Memory]}
		if c.evicted {
			all.dying = append(all.dying, each)
		} else {
			all.live = append(all.live, each)
		}
	}
	return all
}

// markEvicted decides between an eviction and a promotion that cross: it does nothing to a container that is regular
// by now, and regrant does nothing to one that it has marked. isCause is false if the container was ending anyway.
func (t *containers) markEvicted(c *container, why ending) (marked, isCause bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !grantsExtra(c.grant) || c.evicted {
		return false, false
	}
	c.evicted = true
	isCause = c.ctx.Err() == nil
	c.cancel(why)
	return true, isCause
}

// killNow gives the container's processes no time to end by themselves.
func (c *container) killNow() {
	group, process := c.cgroup.Load(), c.process.Load()
	if group != nil {
		group.Kill()
	} else if process != nil {
		_ = process.Signal(syscall.SIGKILL) // it may have ended, and its helper sees to the rest
	}
}

// errEvicted is the answer to a promotion that has crossed an eviction.
var errEvicted = errors.New("the container has been evicted")

// promotion is a regular grant for a container that its master has yet to start, with the grant of an extra one.
type promotion struct {
	grant   *yarnpb.ContainerTokenIdentifier
	encoded []byte
}

// expectPromoted keeps a promotion until its container arrives, or its token expires. It returns the container instead
// if that is here.
func (t *containers) expectPromoted(p promotion) *container {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := p.grant.ContainerId.ID()
	if c := t.byID[id]; c != nil {
		return c
	}
	nowMs := time.Now().UnixMilli()
	maps.DeleteFunc(t.promotions, func(_ ids.Container, old promotion) bool {
		return old.grant.GetExpiryTimeStamp() < nowMs
	})
	t.promotions[id] = p
	return nil
}

// takePromotion returns the promotion that came ahead of a container, if one did.
func (t *containers) takePromotion(id ids.Container) (promotion, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, found := t.promotions[id]
	delete(t.promotions, id)
	return p, found
}

// update applies a grant from a heartbeat's reply. The ResourceManager repeats a promotion until it sees it done, so
// one may come early, twice or too late.
func (r *runner) update(grant *yarnpb.ContainerTokenIdentifier, encoded []byte) error {
	c := r.containers.expectPromoted(promotion{grant, encoded})
	if c == nil || r.containers.holds(c, grant) {
		return nil
	}
	err := r.resize(grant, encoded)
	if errors.Is(err, errEvicted) || errors.Is(err, errRecentlyStopped) {
		return nil
	}
	return err
}

// holds reports whether the container has this version of its grant already.
func (t *containers) holds(c *container, grant *yarnpb.ContainerTokenIdentifier) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return grant.GetVersion() == c.grant.GetVersion() && grantsExtra(grant) == grantsExtra(c.grant)
}

// shield comes before a promotion. It makes the kernel treat the container as a regular one, and then looks whether
// the kernel has been quicker. The caller holds c.limiting.
func (r *runner) shield(c *container) error {
	group := c.cgroup.Load()
	if group == nil {
		return nil
	}
	// A failure does not stop the promotion: the ResourceManager counts the container as regular either way.
	r.warnIf(group.RestoreScores(), "cannot restore a promoted container's OOM scores", "container", c.id)
	end, killed := r.isolator.killedByKernel(c)
	if killed {
		r.lender.evict(c, end)
		return errEvicted
	}
	c.rescore.Store(true)
	return nil
}
