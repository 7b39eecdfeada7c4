//go:build linux

package play

import (
	"context"
	"errors"
	"math/rand/v2"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// The calls in this file never decode a container. They are for the benchmark, whose load generator shares the
// machine with the ResourceManager that it measures.

// Field numbers, as message and field.
const (
	allocateResponseID         = 2
	allocateResponseContainers = 3
	containerID                = 1
	containerNode              = 2
	nodeIDHost                 = 1
	containerStatusID          = 1
	nodeStatusContainers       = 3
	heartbeatRequestStatus     = 1
	heartbeatResponseID        = 1
	heartbeatResponseAction    = 4
)

// succeeded is the status of a container that exited with 0, but for its id.
var succeeded, _ = completion(nil, 0).MarshalVT()

// measured are like succeeded, each with another use.
var measured = func() (statuses [64][]byte) {
	for i := range statuses {
		status := completion(nil, 0)
		status.Use = Use(int64(300+10*i), 60_000)
		statuses[i], _ = status.MarshalVT()
	}
	return statuses
}()

// AllocateEncoded is Allocate, but it hands each granted container's encoded id and host to granted, which must not keep them.
func (a *App) AllocateEncoded(ctx context.Context, request *yarnpb.AllocateRequest, granted func(id, host []byte)) error {
	request.ResponseId = new(a.responseID)
	encoded, err := request.MarshalVT()
	if err != nil {
		return err
	}
	return ipc.CallBytes(ctx, a.master, yarnpb.Allocate, encoded, func(reply []byte) error {
		return scan(reply, func(field protowire.Number, number uint64, body []byte) {
			switch field {
			case allocateResponseID:
				a.responseID = int32(number)
			case allocateResponseContainers:
				granted(first(body, containerID), first(first(body, containerNode), nodeIDHost))
			}
		})
	})
}

// FinishEncoded ends a container with 0, for the next HeartbeatEncoded to report. It may be called concurrently.
func (n *Node) FinishEncoded(id []byte, withUse bool) {
	status := succeeded
	if withUse {
		status = measured[rand.N(len(measured))]
	}
	size := protowire.SizeTag(containerStatusID) + protowire.SizeBytes(len(id)) + len(status)
	n.mu.Lock()
	b := protowire.AppendVarint(protowire.AppendTag(n.finished, nodeStatusContainers, protowire.BytesType), uint64(size))
	b = protowire.AppendBytes(protowire.AppendTag(b, containerStatusID, protowire.BytesType), id)
	b = append(b, status...)
	n.finished = b
	n.mu.Unlock()
}

// HeartbeatEncoded reports the containers given to FinishEncoded, and no others.
func (n *Node) HeartbeatEncoded(ctx context.Context) error {
	status, err1 := n.status().MarshalVT()
	keys, err2 := n.heartbeatRequest(nil).MarshalVT()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	n.mu.Lock()
	b := protowire.AppendVarint(protowire.AppendTag(n.scratch[:0], heartbeatRequestStatus, protowire.BytesType), uint64(len(status)+len(n.finished)))
	n.scratch = append(append(append(b, status...), n.finished...), keys...)
	n.finished = n.finished[:0]
	n.mu.Unlock()
	var action yarnpb.NodeAction
	err := ipc.CallBytes(ctx, n.tracker, yarnpb.NodeHeartbeat, n.scratch, func(reply []byte) error {
		return scan(reply, func(field protowire.Number, number uint64, _ []byte) {
			switch field {
			case heartbeatResponseID:
				n.responseID = int32(number)
			case heartbeatResponseAction:
				action = yarnpb.NodeAction(number)
			}
		})
	})
	return errors.Join(err, n.obey(action, "see the ResourceManager's log"))
}

func scan(message []byte, visit func(field protowire.Number, number uint64, body []byte)) error {
	for len(message) > 0 {
		field, number, body, size := next(message)
		if size < 0 {
			return protowire.ParseError(size)
		}
		visit(field, number, body)
		message = message[size:]
	}
	return nil
}

// first returns the body of a field, or nil.
func first(message []byte, want protowire.Number) []byte {
	for {
		field, _, body, size := next(message)
		if size < 0 || field == want {
			return body
		}
		message = message[size:]
	}
}

// next reads one field. A negative size is one of protowire's errors.
func next(message []byte) (field protowire.Number, number uint64, body []byte, size int) {
	field, kind, tagSize := protowire.ConsumeTag(message)
	if tagSize < 0 {
		return 0, 0, nil, tagSize
	}
	switch rest := message[tagSize:]; kind {
	case protowire.VarintType:
		number, size = protowire.ConsumeVarint(rest)
	case protowire.BytesType:
		body, size = protowire.ConsumeBytes(rest)
	default:
		size = protowire.ConsumeFieldValue(field, kind, rest)
	}
	if size < 0 {
		return 0, 0, nil, size
	}
	return field, number, body, tagSize + size
}
