package token

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// Ring holds the keys of one kind of token across rollovers. It is safe for concurrent use, and reading takes no lock.
//
// An issuer calls Roll, lets the next key reach everyone who checks tokens, then calls Activate.
// A NodeManager starts from the zero Ring and calls Install with each key that it is sent.
type Ring struct {
	mu   sync.Mutex // orders the writers
	keys atomic.Pointer[ringKeys]
}

type ringKeys struct{ previous, current, next *Key }

// NewRing returns a ring with a fresh current key. Its id is random, so that a key from before a restart is not taken for it.
func NewRing() *Ring {
	r := &Ring{}
	r.Install(NewKey(rand.Int32()))
	return r
}

func (r *Ring) load() ringKeys {
	if keys := r.keys.Load(); keys != nil {
		return *keys
	}
	return ringKeys{}
}

func (r *Ring) update(change func(*ringKeys)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	keys := r.load()
	change(&keys)
	r.keys.Store(&keys)
}

// Current returns the key to sign with, or nil if there is none yet.
func (r *Ring) Current() *Key { return r.load().current }

// Next returns the key that awaits activation, or nil.
func (r *Ring) Next() *Key { return r.load().next }

// Previous returns the key that the current one replaced, or nil.
func (r *Ring) Previous() *Key { return r.load().previous }

// Roll makes a next key, unless one is already waiting, and returns it.
func (r *Ring) Roll() (next *Key) {
	r.update(func(keys *ringKeys) {
		if keys.next == nil {
			keys.next = NewKey(keys.current.ID + 1)
		}
		next = keys.next
	})
	return next
}

// Activate makes the next key current, if there is one.
func (r *Ring) Activate() {
	r.update(func(keys *ringKeys) {
		if keys.next != nil {
			*keys = ringKeys{previous: keys.current, current: keys.next}
		}
	})
}

// Install makes a key current and keeps the one before it. It ignores nil and the key that is current already.
func (r *Ring) Install(key *Key) {
	r.update(func(keys *ringKeys) {
		if key != nil && (keys.current == nil || keys.current.ID != key.ID) {
			keys.previous, keys.current = keys.current, key
		}
	})
}

// Restore replaces all keys by stored ones. Only current is required.
func (r *Ring) Restore(previous, current, next *Key) {
	r.keys.Store(&ringKeys{previous, current, next})
}

// Lookup returns the previous, current or next key with that id, or nil.
func (r *Ring) Lookup(id int32) *Key {
	keys := r.load()
	for _, key := range [...]*Key{keys.current, keys.next, keys.previous} {
		if key != nil && key.ID == id {
			return key
		}
	}
	return nil
}

func (r *Ring) require(id int32) (*Key, error) {
	if key := r.Lookup(id); key != nil {
		return key, nil
	}
	return nil, fmt.Errorf("the token names master key %d, which is unknown or has been retired", id)
}

// Password returns the password for an encoded identifier that names the key with that id.
func (r *Ring) Password(keyID int32, identifier []byte) ([]byte, error) {
	key, err := r.require(keyID)
	if err != nil {
		return nil, err
	}
	return key.AppendPassword(nil, identifier), nil
}

// OpenContainerToken checks a container token's signature and returns its identifier.
// Whether it has expired, and is meant for this node, is for the caller to check.
func (r *Ring) OpenContainerToken(t *yarnpb.Token) (*yarnpb.ContainerTokenIdentifier, error) {
	identifier := &yarnpb.ContainerTokenIdentifier{}
	if err := identifier.UnmarshalVT(t.GetIdentifier()); err != nil {
		return nil, fmt.Errorf("malformed container token: %w", err)
	}
	key, err := r.require(identifier.GetMasterKeyId())
	if err == nil {
		err = key.Verify(t)
	}
	if err != nil {
		return nil, err
	}
	return identifier, nil
}
