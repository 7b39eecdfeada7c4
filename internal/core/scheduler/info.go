package scheduler

import (
	"cmp"
	"slices"

	"github.com/clew-project/clew/internal/core/resource"
)

// QueueInfo is a queue's figures in one partition.
type QueueInfo struct {
	Path, Partition string
	Leaf, Dynamic   bool
	// Stopped is set if this queue or one above it is stopped.
	Stopped bool

	Usage
	// Guarantee is Capacity's effective capacity or Fair's steady share. Under Fair, Maximum is
	// resource.NoLimit where none is set. Borrowed is what is allocated above the guarantee.
	Guarantee, Maximum, Borrowed resource.Vector
	MaxAllocation                resource.Vector
	// StarvedSinceMs is when a leaf's open time-to-guarantee episode began, or zero.
	StarvedSinceMs int64

	// Apps counts all applications here and below, and RunningApps those past the running limits.
	// In a leaf, ActiveApps have been admitted, or under Fair have a master, and ActiveUsers ask for containers.
	Apps, RunningApps, ActiveApps, ActiveUsers int
	// AMUsed, AMLimit and UserAMLimit are for leaves.
	AMUsed, AMLimit, UserAMLimit resource.Vector
	// AMLimit is AMShare of AMBase, rounded up. A negative share is no limit.
	AMBase  resource.Vector
	AMShare float64

	// Capacity's figures. The fractions are of the parent, or of the partition if absolute.
	// UsedCapacity is of the guarantee.
	Capacity, MaxCapacity, AbsoluteCapacity, AbsoluteMaxCapacity float32
	UsedCapacity, AbsoluteUsedCapacity, NormalizedWeight         float32
	MaxApps, MaxAppsPerUser                                      int
	UserLimit                                                    resource.Vector

	// Fair's instantaneous share, and its demand, which is capped at the maximum.
	FairShare, CappedDemand resource.Vector
}

// Usage is what a queue or a user holds and asks for. Demand is Allocated plus Pending, never capped.
type Usage struct {
	Allocated, Reserved, Pending, Demand                       resource.Vector
	AllocatedContainers, ReservedContainers, PendingContainers int64
	// Extra runs on lent memory. It is part of Demand, and of neither Allocated nor Pending.
	Extra           resource.Vector
	ExtraContainers int64
}

// UserInfo is one user's figures in a leaf and partition. The limits are Capacity's.
type UserInfo struct {
	Name   string
	Weight float64
	Usage
	Limit, AMUsed, AMLimit resource.Vector
	Apps, ActiveApps       int
	Active                 bool
	// Ceiling is where Limit would stop the user, who kept asking.
	Ceiling resource.Vector
}

func (acct *account) usage() Usage {
	return Usage{
		acct.allocated(), acct.held.size, acct.asked(), acct.demand(),
		acct.used.count - acct.held.count, acct.held.count, acct.unmet(),
		acct.loans().extra.size, acct.loans().extra.count,
	}
}

// Partitions returns the names of the partitions in use, the default one, "", first.
func (s *Scheduler) Partitions() []string {
	var names []string
	for _, p := range s.partitions {
		if s.partition(p.name) != nil {
			names = append(names, p.name)
		}
	}
	return names
}

// QueueUsage returns what a queue holds and asks for, and its guarantee, over all partitions. It is cheap.
func (s *Scheduler) QueueUsage(q *Queue) (total Usage, guarantee resource.Vector) {
	for acct := range q.accounts.all {
		u := acct.usage()
		total.Allocated = total.Allocated.Add(u.Allocated)
		total.Reserved = total.Reserved.Add(u.Reserved)
		total.Pending = total.Pending.Add(u.Pending)
		total.Demand = total.Demand.Add(u.Demand)
		total.AllocatedContainers += u.AllocatedContainers
		total.ReservedContainers += u.ReservedContainers
		total.PendingContainers += u.PendingContainers
		total.Extra = total.Extra.Add(u.Extra)
		total.ExtraContainers += u.ExtraContainers
		guarantee = guarantee.Add(acct.guarantee)
	}
	return total, guarantee
}

// Borrowed returns what allocated exceeds a guarantee by. A resource type that the policy gives no
// guarantee of, beside some memory, is not borrowed.
func Borrowed(allocated, guarantee resource.Vector) resource.Vector {
	if guarantee[resource.Memory] > 0 {
		guarantee = orElse(guarantee, resource.Unlimited())
	}
	return allocated.Excess(guarantee)
}

// QueueInfo returns a queue's figures in the named partition; those of an unknown one are zero.
func (s *Scheduler) QueueInfo(q *Queue, partition string) QueueInfo {
	info := QueueInfo{
		Path: q.path, Partition: partition, Leaf: q.leaf, Dynamic: q.dynamic, MaxAllocation: s.MaxAllocation(q),
		Apps: q.appCount, RunningApps: q.running.count, ActiveApps: q.admitted, ActiveUsers: q.activeUsers,
	}
	for at := range q.upward {
		info.Stopped = info.Stopped || at.cfg.Stopped
	}
	p := s.partition(partition)
	if p == nil {
		return info
	}
	acct := q.accounts.in(p)
	info.Usage, info.Guarantee, info.Maximum = acct.usage(), acct.guarantee, acct.maximum
	info.Borrowed, info.StarvedSinceMs = Borrowed(info.Allocated, acct.guarantee), acct.episode.sinceMs
	info.UsedCapacity, info.AbsoluteUsedCapacity = acct.usedCapacity(), float32(p.calc.share(&acct.used.size))
	if q.leaf {
		info.AMUsed = acct.am.used
	}
	s.policy.describeQueue(acct, &info)
	return info
}

// describeFractions enters a queue's quota as fractions of its parent and of the partition.
func (acct *account) describeFractions(info *QueueInfo) {
	info.Capacity, info.MaxCapacity, info.NormalizedWeight = acct.capacity, acct.maxCapacity, acct.normalizedWeight
	info.AbsoluteCapacity, info.AbsoluteMaxCapacity = acct.absCapacity, acct.absMaxCapacity
}

// QueueUsers returns the figures of a leaf's users in the named partition, by name.
func (s *Scheduler) QueueUsers(q *Queue, partition string) []UserInfo {
	p := s.partition(partition)
	if p == nil {
		return nil
	}
	leaf, users := q.accounts.in(p), make([]UserInfo, 0, len(q.users))
	for _, u := range q.users {
		info := UserInfo{Name: u.name, Weight: u.weight, Apps: u.apps, ActiveApps: u.admitted, Active: u.active}
		acct := u.accounts.in(p)
		if acct != nil {
			info.Usage, info.AMUsed = acct.usage(), acct.user.amUsed
		}
		s.policy.describeUser(leaf, u, &info)
		users = append(users, info)
	}
	slices.SortFunc(users, func(a, b UserInfo) int { return cmp.Compare(a.Name, b.Name) })
	return users
}
