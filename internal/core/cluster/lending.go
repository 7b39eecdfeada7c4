package cluster

// NoLendingTag on an application keeps it off lent memory.
const NoLendingTag = "clew.no-lent-memory"

// LendingState is a node's word on whether it takes more extra containers.
type LendingState string

// The states. Hadoop's NodeManager says nothing, and lends nothing.
const (
	LendingUnsaid  LendingState = ""
	Lends          LendingState = "lends"
	CannotEnforce  LendingState = "cannot-enforce"
	MemoryPressure LendingState = "memory-pressure"
	CPUPressure    LendingState = "cpu-pressure"
	BackingOff     LendingState = "backing-off"
)

// NodeLending is what a node says about lending in each heartbeat.
type NodeLending struct {
	State LendingState
	// Reason is a clause for people, unless the state is Lends.
	Reason string
	// MemoryMB is the real memory for all containers together, and UsedMB how much of it is in use.
	MemoryMB, UsedMB int64
}

// Promotion tells a node that an extra container has become a regular one.
type Promotion struct {
	App *Submission
	Container
}
