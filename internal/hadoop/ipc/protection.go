package ipc

import (
	"bytes"
	"crypto/hmac"
	"crypto/md5"
	"crypto/rc4"
	"encoding/binary"
	"errors"
	"hash"
	"slices"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// Protection is what SASL does for the calls that follow authentication. A simple connection has none of it.
type Protection string

// The levels of hadoop.rpc.protection, by SASL's names.
const (
	Authentication Protection = "auth"
	Integrity      Protection = "auth-int"
	Privacy        Protection = "auth-conf"
)

func orAuthentication(levels []Protection) []Protection {
	if len(levels) == 0 {
		return []Protection{Authentication}
	}
	return levels
}

// choose returns the first of this end's levels that the peer has too.
func choose(own []Protection, peerHas func(Protection) bool) (Protection, error) {
	if i := slices.IndexFunc(own, peerHas); i >= 0 {
		return own[i], nil
	}
	return "", AccessControl.Errorf("no common protection layer: hadoop.rpc.protection must share a level at both ends, and this end has %v", own)
}

// layer protects the byte stream of a connection. Each piece of it travels in a SASL message of its own.
// One goroutine at a time may wrap, and one unwrap.
type layer interface {
	wrap(data []byte) ([]byte, error)
	unwrap(token []byte) ([]byte, error)
}

func wrapMessage(l layer, data []byte) (*yarnpb.RpcSasl, error) {
	token, err := l.wrap(data)
	return &yarnpb.RpcSasl{State: yarnpb.RpcSasl_WRAP.Enum(), Token: token}, err
}

// unwrapper is the sink for a protected connection's frames. It passes the stream inside them on to the connection.
type unwrapper struct {
	layer layer
	inner framer
}

var errUnprotected = errors.New("a message on a protected connection is not wrapped")

func (u *unwrapper) feed(callID int32, body []byte, sink frameSink) error {
	var message yarnpb.RpcSasl
	if callID != saslCallID {
		return errUnprotected
	}
	if _, err := decodeDelimited(body, &message); err != nil || message.GetState() != yarnpb.RpcSasl_WRAP {
		return errUnprotected
	}
	data, err := u.layer.unwrap(message.Token)
	if err != nil {
		return err
	}
	return u.inner.feed(data, sink)
}

// held returns the bytes of an incomplete inner frame.
func (u *unwrapper) held() int {
	if u == nil {
		return 0
	}
	return len(u.inner.partial)
}

// plainSink takes the frames that came out of an unwrapper.
type plainSink struct {
	frameSink
	handle func(frame []byte) error
}

func (s plainSink) handleFrame(frame []byte) error { return s.handle(frame) }

// digestLayer is the security layer of RFC 2831, with the 128-bit rc4 as its one cipher.
type digestLayer struct{ out, in digestDirection }

type digestDirection struct {
	mac    hash.Hash
	cipher *rc4.Cipher // nil for integrity alone
	seq    uint32
}

const (
	digestCipher = "rc4"
	digestMACLen = 10
	// digestTrailerLen covers the message type and the sequence number, which are not encrypted.
	digestTrailerLen = 6
)

// layer returns nil if the connection is not to be protected.
func (d *digest) layer(isServer bool) layer {
	if d.qop == Authentication {
		return nil
	}
	l := &digestLayer{d.direction("client-to-server"), d.direction("server-to-client")}
	if isServer {
		l.out, l.in = l.in, l.out
	}
	return l
}

func (d *digest) direction(name string) digestDirection {
	session := d.sessionKey()
	signing := md5.Sum(append(session[:], "Digest session key to "+name+" signing key magic constant"...))
	direction := digestDirection{mac: hmac.New(md5.New, signing[:])}
	if d.qop == Privacy {
		sealing := md5.Sum(append(session[:], "Digest H(A1) to "+name+" sealing key magic constant"...))
		direction.cipher, _ = rc4.NewCipher(sealing[:])
	}
	return direction
}

// appendSignature appends the MAC and the trailer for the next message.
func (d *digestDirection) appendSignature(b, message []byte) []byte {
	trailer := binary.BigEndian.AppendUint32([]byte{0, 1}, d.seq)
	d.seq++
	d.mac.Reset()
	d.mac.Write(trailer[2:])
	d.mac.Write(message)
	return append(append(b, d.mac.Sum(nil)[:digestMACLen]...), trailer...)
}

func (d *digestDirection) crypt(token []byte) {
	if secret := token[:len(token)-digestTrailerLen]; d.cipher != nil {
		d.cipher.XORKeyStream(secret, secret)
	}
}

func (l *digestLayer) wrap(data []byte) ([]byte, error) {
	token := l.out.appendSignature(bytes.Clone(data), data)
	l.out.crypt(token)
	return token, nil
}

func (l *digestLayer) unwrap(token []byte) ([]byte, error) {
	if end := len(token) - digestMACLen - digestTrailerLen; end >= 0 {
		if l.in.crypt(token); hmac.Equal(l.in.appendSignature(nil, token[:end]), token[end:]) {
			return token[:end], nil
		}
	}
	return nil, errors.New("a protected message was altered, repeated or out of order")
}
