// Package token signs and checks YARN's tokens, and reads and writes Hadoop's credentials files.
package token

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"errors"
	"fmt"
	"hash"
	"sync"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// The kinds of token that YARN issues.
const (
	KindAMRM       = "YARN_AM_RM_TOKEN"
	KindNM         = "NMToken"
	KindContainer  = "ContainerToken"
	KindClientToAM = "YARN_CLIENT_TOKEN"
	KindDelegation = "RM_DELEGATION_TOKEN"
)

// KindHDFS is the kind of the tokens with which a job reaches a Kerberised HDFS.
const KindHDFS = "HDFS_DELEGATION_TOKEN"

// PasswordLen is the length of every token's password.
const PasswordLen = sha1.Size

// Key is a master key. A token's password is the HMAC-SHA1 of its identifier under one. It is safe for concurrent use.
type Key struct {
	ID     int32
	secret []byte
	// macs holds HMAC states that have already absorbed the key, which halves the cost of a signature.
	macs sync.Pool
}

type mac struct {
	hash.Hash
	sum [PasswordLen]byte
}

// NewKey returns a random key.
func NewKey(id int32) *Key {
	secret := make([]byte, 32)
	rand.Read(secret)
	return &Key{ID: id, secret: secret}
}

// KeyFromProto returns the key that a ResourceManager sent or stored. It returns nil for nil or for an empty secret.
func KeyFromProto(x *yarnpb.MasterKey) *Key {
	if len(x.GetBytes()) == 0 {
		return nil
	}
	return &Key{ID: x.GetKeyId(), secret: x.GetBytes()}
}

// Proto returns the key with its secret, or nil for nil.
func (k *Key) Proto() *yarnpb.MasterKey {
	if k == nil {
		return nil
	}
	return &yarnpb.MasterKey{KeyId: new(k.ID), Bytes: k.secret}
}

// String leaves out the secret.
func (k *Key) String() string { return fmt.Sprintf("master key %d", k.ID) }

// AppendPassword appends the password for an encoded identifier to dst. It does not allocate.
func (k *Key) AppendPassword(dst, identifier []byte) []byte {
	m, _ := k.macs.Get().(*mac)
	if m == nil {
		m = &mac{Hash: hmac.New(sha1.New, k.secret)}
	}
	m.Reset()
	m.Write(identifier)
	dst = append(dst, m.Sum(m.sum[:0])...)
	k.macs.Put(m)
	return dst
}

// Identifier is one of yarnpb's token identifiers.
type Identifier interface {
	MarshalVT() ([]byte, error)
}

// Sign returns a token for an identifier, which must name this key's id.
func (k *Key) Sign(kind, service string, identifier Identifier) *yarnpb.Token {
	encoded, err := identifier.MarshalVT()
	if err != nil {
		panic(err) // only a resource without a name cannot be encoded
	}
	return &yarnpb.Token{Identifier: encoded, Password: k.AppendPassword(nil, encoded), Kind: &kind, Service: &service}
}

// ErrForged says that a token was not signed with the key that it names.
var ErrForged = errors.New("the token's password does not match its identifier")

// Verify returns ErrForged unless this key signed the token.
func (k *Key) Verify(t *yarnpb.Token) error {
	if !hmac.Equal(k.AppendPassword(make([]byte, 0, PasswordLen), t.GetIdentifier()), t.GetPassword()) {
		return ErrForged
	}
	return nil
}
