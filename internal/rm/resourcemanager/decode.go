package resourcemanager

import (
	"encoding/binary"
	"errors"
	"math"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/clew-project/clew/internal/core/cluster"
	"github.com/clew-project/clew/internal/core/ids"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// The fields that come once for each container are read here with no allocation. The rest of a request
// goes to the generated code.

var errMalformed = errors.New("malformed protobuf message")

// scanner steps through the fields of one message.
type scanner struct {
	rest []byte
	bad  *bool // shared with the scanners of nested messages

	tag   uint64
	value uint64 // of a varint field
	bytes []byte // of a length-delimited one
}

func varintTag(field uint64) uint64 { return field << 3 }
func bytesTag(field uint64) uint64  { return field<<3 | uint64(protowire.BytesType) }

func (s *scanner) next() bool {
	if len(s.rest) == 0 {
		return false
	}
	switch s.tag = s.varint(); protowire.Type(s.tag & 7) {
	case protowire.VarintType:
		s.value = s.varint()
	case protowire.BytesType:
		s.bytes = s.take(s.varint())
	case protowire.Fixed32Type:
		s.take(4)
	case protowire.Fixed64Type:
		s.take(8)
	default:
		*s.bad = true
	}
	return !*s.bad
}

func (s *scanner) varint() uint64 {
	if b := s.rest; len(b) > 0 && b[0] < 0x80 {
		s.rest = b[1:]
		return uint64(b[0])
	}
	value, size := binary.Uvarint(s.rest)
	if size <= 0 {
		*s.bad = true
		return 0
	}
	s.rest = s.rest[size:]
	return value
}

func (s *scanner) take(size uint64) (taken []byte) {
	if size > uint64(len(s.rest)) {
		*s.bad = true
		return nil
	}
	taken, s.rest = s.rest[:size], s.rest[size:]
	return taken
}

func (s *scanner) nested() scanner { return scanner{rest: s.bytes, bad: s.bad} }

// split passes each occurrence of one field to visit, and the runs of other fields to others, which merges them.
func split(data []byte, field uint64, visit func(scanner), others func([]byte) error) error {
	var bad bool
	var err error
	s, run := scanner{rest: data, bad: &bad}, data
	for before := s.rest; err == nil && s.next(); before = s.rest {
		if s.tag == bytesTag(field) {
			if size := len(run) - len(before); size > 0 {
				err = others(run[:size])
			}
			visit(s.nested())
			run = s.rest
		}
	}
	switch {
	case bad:
		return errMalformed
	case err == nil && len(run) > 0:
		return others(run)
	}
	return err
}

func scanContainerID(s scanner, id *ids.Container) {
	for s.next() {
		switch s.tag {
		case bytesTag(containerIDAttemptField):
			scanAttemptID(s.nested(), &id.Attempt)
		case varintTag(containerIDSeqField):
			id.Seq = int64(s.value)
		}
	}
}

func scanAttemptID(s scanner, id *ids.Attempt) {
	for s.next() {
		switch s.tag {
		case bytesTag(attemptIDAppField):
			scanAppID(s.nested(), &id.App)
		case varintTag(attemptIDSeqField):
			id.Seq = int32(s.value)
		}
	}
}

func scanAppID(s scanner, id *ids.App) {
	for s.next() {
		switch s.tag {
		case varintTag(appIDSeqField):
			id.Seq = int32(s.value)
		case varintTag(appIDClusterTimestampField):
			id.ClusterMs = int64(s.value)
		}
	}
}

func scanContainerStatus(s scanner) cluster.ContainerStatus {
	status := cluster.ContainerStatus{Exit: cluster.ExitUnset}
	var diagnostics []byte
	for s.next() {
		switch s.tag {
		case bytesTag(statusContainerField):
			scanContainerID(s.nested(), &status.ID)
		case varintTag(statusStateField):
			status.Ended = yarnpb.ContainerState(s.value) == yarnpb.ContainerState_C_COMPLETE
		case bytesTag(statusDiagnosticsField):
			diagnostics = s.bytes
		case varintTag(statusExitField):
			status.Exit = int32(s.value)
		case bytesTag(statusUseField):
			scanUse(s.nested(), &status.Use)
		case varintTag(statusExecutionTypeField):
			status.Extra = yarnpb.ExecutionType(s.value) == yarnpb.ExecutionType_OPPORTUNISTIC
		case varintTag(statusEvictedField):
			status.Evicted = s.value != 0
		case varintTag(statusSubStateField):
			status.Preparing = yarnpb.ContainerSubState(s.value) == yarnpb.ContainerSubState_CSS_SCHEDULED
		}
	}
	if status.Ended {
		status.Diagnostics = string(diagnostics)
	}
	return status
}

// Bounds on what a node may claim, so that no sum overflows. A negative number is past them too.
const (
	maxUseMB  = math.MaxInt32
	maxUseSum = 1 << 53
)

func scanUse(s scanner, use *cluster.Use) {
	var isAbsurd bool
	for s.next() {
		most := uint64(maxUseSum)
		switch s.tag {
		case varintTag(useMemoryField):
			use.MemoryMB, most = int32(s.value), maxUseMB
		case varintTag(usePeakField):
			use.PeakMB, most = int32(s.value), maxUseMB
		case varintTag(useHeapField):
			use.HeapMB, most = int32(s.value), maxUseMB
		case varintTag(useMBSecondsField):
			use.MBSeconds = int64(s.value)
		case varintTag(useCPUField):
			use.CPUMs = int64(s.value)
		case varintTag(useMeasuredField):
			use.MeasuredMs = int64(s.value)
		default:
			continue
		}
		isAbsurd = isAbsurd || s.value > most
	}
	if isAbsurd {
		*use = cluster.Use{}
	}
}

// readUse is for the rare message that the generated code has decoded.
func readUse(message *yarnpb.ContainerUse) (use cluster.Use) {
	data, _ := message.MarshalVT() // it has no field that can fail
	scanUse(scanner{rest: data, bad: new(bool)}, &use)
	return use
}

// readRefusals passes over what it cannot read: a refusal is only for the record.
func readRefusals(status *yarnpb.NodeStatus) (refused []cluster.ContainerStatus) {
	s := scanner{rest: status.ProtoReflect().GetUnknown(), bad: new(bool)}
	for s.next() {
		var k yarnpb.ContainerStatus
		if s.tag == bytesTag(yarnpb.RefusalsField) && k.UnmarshalVT(s.bytes) == nil {
			refused = append(refused, cluster.ContainerStatus{ID: k.ContainerId.ID(), Diagnostics: k.GetDiagnostics()})
		}
	}
	return refused
}

// heartbeatRequest is a NodeHeartbeatRequest whose containers are kept apart, in a pooled list.
type heartbeatRequest struct {
	message    yarnpb.NodeHeartbeatRequest
	status     yarnpb.NodeStatus
	containers *[]cluster.ContainerStatus
}

var statusLists = sync.Pool{New: func() any { return new([]cluster.ContainerStatus) }}

func (r *heartbeatRequest) UnmarshalVT(data []byte) error {
	r.containers = statusLists.Get().(*[]cluster.ContainerStatus)
	list := (*r.containers)[:0]
	var inner error
	err := split(data, heartbeatStatusField, func(status scanner) {
		add := func(s scanner) { list = append(list, scanContainerStatus(s)) }
		inner = errors.Join(inner, split(status.rest, nodeStatusContainersField, add, r.status.UnmarshalVT))
	}, r.message.UnmarshalVT)
	*r.containers = list
	return errors.Join(err, inner)
}

func (r *heartbeatRequest) recycle() {
	clear(*r.containers)
	statusLists.Put(r.containers)
}

// allocateRequest is an AllocateRequest whose releases are kept apart.
type allocateRequest struct {
	message  yarnpb.AllocateRequest
	releases []ids.Container
}

func (r *allocateRequest) UnmarshalVT(data []byte) error {
	return split(data, allocateReleaseField, func(s scanner) {
		r.releases = append(r.releases, ids.Container{})
		scanContainerID(s, &r.releases[len(r.releases)-1])
	}, r.message.UnmarshalVT)
}
