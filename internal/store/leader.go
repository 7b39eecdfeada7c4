package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// The leader is whoever created the leader key, which is tied to its lease. Each write is a transaction that
// first checks that the key is still that very one, so a leader that was paused or cut off can change nothing.

// etcd's default limits on one transaction, less a margin.
const (
	maxTxnOperations = 120
	maxTxnBytes      = 1400 << 10
)

const (
	// queryTimeout is short, so that a member that hangs is soon passed over.
	queryTimeout  = 2 * time.Second
	commitTimeout = 10 * time.Second
	// renewalsPerLease is how often a lease is renewed within its length.
	renewalsPerLease = 5
)

// Leader is a ResourceManager that leads, or wants to.
type Leader struct {
	ID string
	// Address is a port on which its process listens for as long as it lives.
	Address string
	lease   int64
}

func (e *Etcd) leaderKey() []byte { return []byte(e.config.Prefix + "/leader") }

// Leader returns the one in office, or nil.
func (e *Etcd) Leader(ctx context.Context) (*Leader, error) {
	var found rangeResponse
	if err := e.call(ctx, queryTimeout, "kv/range", rangeRequest{Key: e.leaderKey()}, &found); err != nil || len(found.KVs) == 0 {
		return nil, err
	}
	leader := &Leader{lease: found.KVs[0].Lease}
	return leader, json.Unmarshal(found.KVs[0].Value, leader)
}

// Depose ends a leader's term without waiting for its lease. It cannot touch a later term.
func (e *Etcd) Depose(ctx context.Context, leader *Leader) error {
	return e.call(ctx, queryTimeout, "lease/revoke", lease{ID: leader.lease}, &struct{}{})
}

// Leadership is a term in office, and the Backend for it.
type Leadership struct {
	*Etcd
	self     Leader
	revision int64 // at which the leader key was created
	period   time.Duration
	// expiry is the earliest moment at which etcd could consider the lease over.
	expiry atomic.Pointer[time.Time]
	over   atomic.Bool
}

// ErrTaken says that another is the leader.
var ErrTaken = errors.New("another ResourceManager is the leader")

// Acquire takes office if it is vacant. etcd may lengthen a short lease.
func (e *Etcd) Acquire(ctx context.Context, self Leader, period time.Duration) (*Leadership, error) {
	asked := time.Now()
	var granted lease
	if err := e.call(ctx, queryTimeout, "lease/grant", lease{Seconds: int64(max(period/time.Second, 1))}, &granted); err != nil {
		return nil, err
	}
	self.lease = granted.ID
	l := &Leadership{Etcd: e, self: self, period: time.Duration(granted.Seconds) * time.Second}
	l.expiry.Store(new(asked.Add(l.period)))
	value, _ := json.Marshal(self)
	// A key that does not exist has revision zero.
	revision, err := l.whileInOffice(ctx, queryTimeout, []operation{{Put: &keyValue{Key: e.leaderKey(), Value: value, Lease: granted.ID}}})
	if err != nil {
		l.Release()
		return nil, err
	}
	l.revision = revision
	return l, nil
}

func (l *Leadership) whileInOffice(ctx context.Context, timeout time.Duration, operations []operation) (revision int64, err error) {
	var result txnResponse
	err = l.call(ctx, timeout, "kv/txn", txnRequest{[]comparison{{l.leaderKey(), "CREATE", l.revision}}, operations}, &result)
	if err == nil && !result.Succeeded {
		err = ErrTaken
	}
	return result.Header.Revision, err
}

// Held reports whether the lease is sure to be running. It is false at once after a long pause.
func (l *Leadership) Held() bool { return !l.over.Load() && time.Now().Before(*l.expiry.Load()) }

// Hold renews the lease until ctx ends, or returns ErrNotLeader when it could not.
func (l *Leadership) Hold(ctx context.Context) error {
	interval := l.period / renewalsPerLease
	tick := time.NewTicker(interval)
	defer tick.Stop()
	cause := errors.New("the process was paused")
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
		if !l.Held() {
			return fmt.Errorf("%w: its lease ran out: %w", ErrNotLeader, cause)
		}
		if err := l.renew(ctx, interval); errors.Is(err, ErrNotLeader) {
			return err
		} else if err != nil {
			cause = err
		}
	}
}

func (l *Leadership) renew(ctx context.Context, timeout time.Duration) error {
	asked := time.Now()
	var reply struct {
		Result *lease          `json:"result"`
		Error  json.RawMessage `json:"error"`
	}
	switch err := l.call(ctx, timeout, "lease/keepalive", lease{ID: l.self.lease}, &reply); {
	case err != nil:
		return err
	case reply.Result == nil:
		return fmt.Errorf("etcd did not renew it: %s", reply.Error)
	case reply.Result.Seconds <= 0:
		return fmt.Errorf("%w: its lease has been ended", ErrNotLeader)
	}
	l.expiry.Store(new(asked.Add(l.period)))
	return nil
}

// Release leaves office, so that a standby need not wait for the lease. If etcd is out of reach, the lease runs out by itself.
func (l *Leadership) Release() {
	l.over.Store(true)
	_ = l.Depose(context.Background(), &l.self)
}

// Commit implements Backend. Any failure ends the term: a write whose fate is unknown
// must not be followed by others under the same fence, or it might land on top of them.
func (l *Leadership) Commit(ctx context.Context, records []Record) error {
	for len(records) > 0 {
		operations := l.nextTxn(records)
		if !l.Held() {
			return fmt.Errorf("%w: its lease ran out", ErrNotLeader)
		}
		if _, err := l.whileInOffice(ctx, commitTimeout, operations); err != nil {
			l.over.Store(true)
			return fmt.Errorf("%w: it could not write: %w", ErrNotLeader, err)
		}
		records = records[len(operations):]
	}
	return nil
}

func (l *Leadership) nextTxn(records []Record) (operations []operation) {
	size := 0
	for i, r := range records {
		kv := &keyValue{Key: l.stateKey(r.Key), Value: r.Value}
		if size += len(kv.Key) + len(kv.Value); i == maxTxnOperations || i > 0 && size > maxTxnBytes {
			break
		}
		if r.Value == nil {
			operations = append(operations, operation{Delete: kv})
		} else {
			operations = append(operations, operation{Put: kv})
		}
	}
	return operations
}
