package scheduler

import (
	"math"

	"github.com/clew-project/clew/internal/core/calendar"
	"github.com/clew-project/clew/internal/core/resource"
)

// Policy selects the ordering, limits and entitlements that the engine applies.
type Policy uint8

// The three schedulers.
const (
	Capacity Policy = iota
	Fair
	FIFO
)

func (p Policy) String() string { return [...]string{"capacity", "fair", "fifo"}[p] }

// NoCountLimit is the value of a limit on a number of applications that is not set.
const NoCountLimit = math.MaxInt32

// Config is everything the scheduler reads from a site's files, validated and with defaults and
// inheritance resolved. It is immutable, and replaced whole.
type Config struct {
	Policy Policy
	Types  resource.Types

	// A request is raised to MinAllocation and then to a multiple of Increment.
	MinAllocation, Increment, MaxAllocation resource.Vector
	// MemoryOnly is DefaultResourceCalculator: vcores are neither ordered by nor fitted. Never set under Fair.
	MemoryOnly bool
	// MixedVectors is Capacity's legacy-queue-mode turned off.
	MixedVectors bool

	// Root is the tree of configured queues. Under FIFO it has one leaf, "default", with no limits.
	Root *QueueConfig
	// DynamicQueue returns the settings for a queue created at run time under an existing parent,
	// or nil if this configuration allows no such queue. It must be pure. Nil allows none.
	DynamicQueue func(path string, leaf bool) *QueueConfig

	// MaxApplications bounds the accepted applications of the whole cluster, and MaxApplicationsPerQueue,
	// if positive, those of each leaf that sets no bound of its own. Capacity only.
	MaxApplications, MaxApplicationsPerQueue int
	// MaxRunningAppsByUser overrides MaxRunningAppsPerUser, which holds across all queues.
	MaxRunningAppsPerUser int
	MaxRunningAppsByUser  map[string]int

	HeartbeatMs int64
	Pace        Pace
	Locality    Locality
	Preemption  Preemption
	Reclaim     Reclaim

	// Source says where a setting of a queue, for a partition or a user, is or would be written.
	// Arguments that do not apply to the setting are empty. It must be pure, and may be nil.
	Source func(setting Setting, queue, partition, user string) Source

	// Timetable is nil unless there are windows. Root, DynamicQueue and Source are then those of the windows InForce,
	// which in a configuration fresh from its files are none. The scheduler switches between them by itself.
	Timetable *Timetable
	InForce   calendar.Set
}

// Pace is how fast Hadoop would hand out containers with the site's settings.
type Pace struct {
	// PerHeartbeat is containers for each node and heartbeat interval. Zero means no limit.
	PerHeartbeat float64
	// HalfOfFree is Fair's dynamic.max.assign: half of a node's free room in each heartbeat.
	HalfOfFree bool
}

// Locality is how long an ask waits for a node or rack that it names.
type Locality struct {
	// Capacity counts missed nodes: node-locality-delay and rack-locality-additional-delay (-1 if unset).
	NodeDelay, RackAdditionalDelay int
	// KeepWaitAfterRackGrant is rack-locality-full-reset turned off.
	KeepWaitAfterRackGrant bool
	// Fair waits this long for a node, and then this much longer for a rack.
	NodeWaitMs, RackWaitMs int64
}

// Preemption holds the cluster-wide preemption settings of both schedulers.
type Preemption struct {
	Enabled, ObserveOnly bool
	IntervalMs           int64
	WaitBeforeKillMs     int64

	// Capacity's settings. The three fractions are total_preemption_per_round,
	// natural_termination_factor and max_ignored_over_capacity.
	PerRound, NaturalTermination, DeadZone float64
	// BalanceSpare also preempts between queues that all have their guarantees, after BalanceWaitMs.
	BalanceSpare  bool
	BalanceWaitMs int64
	// IntraQueue preempts inside a leaf that uses at least IntraQueueThreshold of its guarantee, and
	// takes at most IntraQueueLimit of the guarantee in a round. PriorityFirst lets priority outrank user limits.
	IntraQueue, PriorityFirst            bool
	IntraQueueThreshold, IntraQueueLimit float64

	// UtilizationThreshold is the fraction of the cluster that must be in use before Fair preempts.
	UtilizationThreshold float64
}

// Order is how a queue ranks its children or, in a leaf, its applications.
type Order uint8

// Capacity's parents take the two utilisation orders and its leaves OrderFIFO or OrderFair.
// Fair's queues take OrderFair or OrderDRF, and its leaves also OrderFIFO.
const (
	OrderFIFO Order = iota
	OrderFair
	OrderDRF
	OrderUtilization
	OrderPriorityUtilization
)

func (o Order) String() string {
	return [...]string{"fifo", "fair", "drf", "utilization", "priority-utilization"}[o]
}

// QueueConfig holds one queue's settings.
type QueueConfig struct {
	Name     string // the last part of the path
	Children []*QueueConfig
	// Parent marks a queue that takes no applications even while it has no children.
	Parent bool
	// Stopped refuses new applications here and below.
	Stopped bool
	// IdleRemovalMs is how long a dynamic queue outlives its last application. Negative keeps it.
	IdleRemovalMs int64

	Order           Order
	SizeBasedWeight bool
	// MaxAllocation bounds one container.
	MaxAllocation resource.Vector
	// MaxRunningApps is max-parallel-apps or maxRunningApps.
	MaxRunningApps int
	// MaxPerApp bounds what one application holds in a partition, in each dimension that is positive.
	MaxPerApp resource.Vector
	// MaxWaitMs, if positive, fails an application whose master has waited so long for a container.
	MaxWaitMs int64
	// NoPreemption protects this queue's containers: disable_preemption, or allowPreemptionFrom turned off.
	NoPreemption bool
	Reclaim      QueueReclaim

	CapacityQueue
	FairQueue
}

// CapacityQueue holds the settings that only Capacity has.
type CapacityQueue struct {
	// Quotas are keyed by partition; the default one is "". Below the root, a queue
	// gets nothing in a partition that it has no quota for.
	Quotas map[string]Quota
	// Labels are the partitions the queue may ask for, beside the default one. "*" allows all.
	Labels       []string
	DefaultLabel string
	Priority     int
	// ManagedParent creates leaves from a leaf-queue-template. They get its capacity while the parent has any left.
	ManagedParent bool

	MinUserLimitPercent float64
	UserLimitFactor     float64 // -1 for none
	UserWeights         map[string]float64
	// MaxApplications is negative when it follows from the queue's capacity.
	MaxApplications int

	DefaultAppPriority int32
	// Lifetimes are not positive when unset.
	MaxLifetimeMs, DefaultLifetimeMs int64
	NoIntraQueuePreemption           bool
}

// Quota is a Capacity queue's settings for one partition.
type Quota struct {
	// Capacity and Maximum have an entry for each resource type. Unless Config.MixedVectors is set, all entries
	// of one have the same unit. An absolute maximum of zero means the parent's.
	Capacity, Maximum Amounts
	MaxAMFraction     float64
}

// FairQueue holds the settings that only Fair has.
type FairQueue struct {
	Weight       float64
	MinResources resource.Vector
	// MaxResources is absolute or a percentage of the cluster. Nil means no limit, and so does resource.NoLimit.
	MaxResources *Amounts
	MaxAMShare   float64 // -1 for none

	// The timeouts are negative when the queue never preempts for that share.
	MinShareTimeoutMs, FairShareTimeoutMs int64
	FairShareThreshold                    float64
}

// Unit is the way a quota is written.
type Unit uint8

// The units of a quota.
const (
	Percent Unit = iota
	Weight
	Absolute
)

// Amount is a quota for one resource type. A percentage runs from 0 to 100.
type Amount struct {
	Unit  Unit
	Value float64
}

// Amounts is a quota for each resource type.
type Amounts [resource.MaxTypes]Amount

// Uniform returns the same amount for every resource type.
func Uniform(unit Unit, value float64) Amounts {
	var amounts Amounts
	for i := range amounts {
		amounts[i] = Amount{unit, value}
	}
	return amounts
}

// AbsoluteAmounts returns v as a quota.
func AbsoluteAmounts(v resource.Vector) Amounts {
	var amounts Amounts
	for i := range amounts {
		amounts[i] = Amount{Absolute, float64(v[i])}
	}
	return amounts
}

// Setting names a setting that can hold work back, whatever its spelling in the site's scheduler.
type Setting uint8

// The settings that explanations cite.
const (
	NoSetting               Setting = iota
	SettingCapacity                 // capacity; weight
	SettingMaximum                  // maximum-capacity; maxResources
	SettingAMShare                  // maximum-am-resource-percent; maxAMShare
	SettingUserLimitFactor          // user-limit-factor
	SettingMinUserLimit             // minimum-user-limit-percent
	SettingQueueRunningApps         // max-parallel-apps; maxRunningApps
	SettingUserRunningApps          // the same for a user
	SettingMaxPerApp                // clew's limit on one application
	SettingMaxWait                  // clew's limit on waiting
	SettingMaxAllocation            // maximum-allocation; maxContainerAllocation
	SettingLabels                   // accessible-node-labels
	SettingOrder                    // ordering-policy; schedulingPolicy
	SettingPreemption               // the switch that turns preemption on
	SettingLocality                 // node-locality-delay; locality.threshold.node
	SettingPace                     // maximum-offswitch-assignments; assignmultiple
)

// Source is where a setting is written.
type Source struct {
	// Key is the property, or Fair's element, that sets it for this very queue or user: the one to change.
	Key string `json:"key"`
	// Value is the value in force. File and Line say where it comes from, which may be a more general
	// key; File is empty for a default.
	Value string `json:"value"`
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
	// Window names the window that the value is set for, if any.
	Window string `json:"window,omitempty"`
}

func (c *QueueConfig) isLeaf() bool { return !c.Parent && !c.ManagedParent && len(c.Children) == 0 }

func (c *Config) maxRunningApps(user string) int {
	limit, ok := c.MaxRunningAppsByUser[user]
	if ok {
		return limit
	}
	return c.MaxRunningAppsPerUser
}
