package ipc

import (
	"fmt"
	"runtime/debug"
	"time"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// call is a request on its way to its handler.
type call struct {
	conn    *serverConn
	id      int32
	method  *method
	encoded *[]byte // a pooled buffer
}

func (k *call) run() {
	defer k.conn.endCall()
	buffer, err := k.invoke()
	if err != nil && k.conn.ctx.Err() != nil {
		// The handler was cut off. The closing connection makes the client retry, which this error might not.
		return
	}
	if err != nil {
		k.conn.send(errorFrame(k.id, yarnpb.RpcResponseHeader_ERROR, err))
		return
	}
	k.conn.send(finishReply(*buffer, k.id))
	putBuffer(buffer)
}

// invoke decodes the request, runs the handler, and encodes its reply behind replyPrefixLen spare bytes. A panic there
// fails one call, so that no request can take the daemon from everyone else.
func (k *call) invoke() (buffer *[]byte, err error) {
	var request any
	config := &k.conn.server.config
	if config.Observe != nil {
		defer func(start time.Time) {
			if request != nil {
				config.Observe(Outcome{&k.conn.caller, k.method.MethodName, request, time.Since(start), err})
			}
		}(time.Now())
	}
	defer func() {
		if cause := recover(); cause != nil {
			config.Log.Error("an RPC handler panicked", "method", k.method.Name, "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error in %s: see the server's log", k.method.Name)
		}
	}()
	decoded, err := k.method.decode(*k.encoded)
	if putBuffer(k.encoded); err != nil {
		return nil, fmt.Errorf("malformed %s request: %w", k.method.Name, err)
	}
	request = decoded
	reply, err := k.method.invoke(k.conn.ctx, &k.conn.caller, request)
	if err != nil {
		return nil, err
	}
	buffer = getBuffer()
	*buffer, err = reply((*buffer)[:replyPrefixLen])
	return buffer, err
}

// dispatch runs a call on an idle worker, or on a new one. Workers are kept because their stacks have already grown,
// and it keeps the stack of each connection's reader small.
func (s *Server) dispatch(c call) {
	select {
	case s.work <- c:
	default:
		go s.worker(c)
	}
}

func (s *Server) worker(c call) {
	for {
		c.run()
		c = call{}
		if s.idleWorkers.Add(1) <= maxIdleWorkers {
			select {
			case c = <-s.work:
			case <-s.ctx.Done():
			}
		}
		if s.idleWorkers.Add(-1); c.conn == nil {
			return
		}
	}
}
