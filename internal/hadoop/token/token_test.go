package token

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

func TestPasswordIsHMACSHA1(t *testing.T) {
	// The second case of RFC 2202.
	key := KeyFromProto(&yarnpb.MasterKey{Bytes: []byte("Jefe")})
	for range 2 {
		if got := hex.EncodeToString(key.AppendPassword(nil, []byte("what do ya want for nothing?"))); got != "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79" {
			t.Errorf("got %s", got)
		}
	}
	if printed := fmt.Sprintf("%v %+v", key, key); strings.Contains(printed, "74") {
		t.Errorf("the secret shows in %q", printed)
	}
}

func containerToken(key *Key) *yarnpb.Token {
	return key.Sign(KindContainer, "host:1", &yarnpb.ContainerTokenIdentifier{AppSubmitter: new("alice"), MasterKeyId: &key.ID})
}

func TestRollover(t *testing.T) {
	issuer, node := NewRing(), &Ring{}
	accepts := func(r *Ring, token *yarnpb.Token) bool {
		identifier, err := r.OpenContainerToken(token)
		return err == nil && identifier.GetAppSubmitter() == "alice"
	}
	old := containerToken(issuer.Current())
	if accepts(node, old) {
		t.Error("a ring with no keys accepted a token")
	}
	node.Install(KeyFromProto(issuer.Current().Proto()))
	for round, oldIsGood := range []bool{true, false} {
		next := issuer.Roll()
		if issuer.Roll() != next || issuer.Current() == next || !accepts(issuer, containerToken(next)) {
			t.Error("the next key must be known, and wait for activation")
		}
		for range 2 {
			node.Install(KeyFromProto(next.Proto()))
			node.Install(KeyFromProto(nil))
			issuer.Activate()
		}
		if !accepts(node, containerToken(issuer.Current())) || accepts(node, old) != oldIsGood || accepts(issuer, old) != oldIsGood {
			t.Errorf("wrong keys after rollover %d", round+1)
		}
	}
}

func TestAlteredTokenIsRefused(t *testing.T) {
	ring := NewRing()
	token := containerToken(ring.Current())
	token.Identifier = bytes.Replace(token.Identifier, []byte("alice"), []byte("admin"), 1)
	if _, err := ring.OpenContainerToken(token); !errors.Is(err, ErrForged) {
		t.Errorf("got %v", err)
	}
}

func TestVLong(t *testing.T) {
	for v, want := range map[int64]string{
		0: "00", 127: "7f", -112: "90", 128: "8f80", 256: "8e0100", -113: "8770", -257: "860100",
		math.MaxInt64: "887fffffffffffffff", math.MinInt64: "807fffffffffffffff",
	} {
		encoded := AppendVLong(nil, v)
		back, rest, err := ReadVLong(append(encoded, 7))
		if hex.EncodeToString(encoded) != want || back != v || len(rest) != 1 || err != nil {
			t.Errorf("%d is %x, read back as %d, %v; want %s", v, encoded, back, err, want)
		}
		if _, _, err := ReadVLong(encoded[:len(encoded)-1]); err == nil {
			t.Errorf("read %d from too few bytes", v)
		}
	}
}

const writableFile = "HDTS\x00\x01\x01a\x02id\x02pw\x04kind\x03svc\x01\x01s\x03key"

func protobufFile() string {
	encoded, _ := (&yarnpb.Credentials{
		Tokens:  []*yarnpb.CredentialsKV{{Alias: new("a"), Token: &yarnpb.Token{Identifier: []byte("id"), Password: []byte("pw"), Kind: new("kind"), Service: new("svc")}}},
		Secrets: []*yarnpb.CredentialsKV{{Alias: new("s"), Secret: []byte("key")}},
	}).MarshalVT()
	return string(protowire.AppendBytes([]byte("HDTS\x01"), encoded))
}

func TestCredentialsFormats(t *testing.T) {
	for _, file := range []string{writableFile, protobufFile()} {
		c, err := ParseCredentials([]byte(file + "\x00\x00\x00"))
		if err != nil || string(c.Bytes()) != writableFile || c.OfKind("kind").GetService() != "svc" || c.OfKind("other") != nil {
			t.Errorf("%q gave %v, %v", file, c, err)
		}
		for n := 1; n < len(file); n++ {
			if _, err := ParseCredentials([]byte(file[:n])); err == nil {
				t.Errorf("accepted the truncated %q", file[:n])
			}
		}
	}
}

func FuzzCredentials(f *testing.F) {
	f.Add([]byte(writableFile))
	f.Add([]byte(protobufFile()))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := ParseCredentials(data)
		if err != nil {
			return
		}
		if again, err := ParseCredentials(c.Bytes()); err != nil || !bytes.Equal(again.Bytes(), c.Bytes()) {
			t.Errorf("no round trip: %v", err)
		}
	})
}

func BenchmarkAppendPassword(b *testing.B) {
	key, identifier, dst := NewKey(1), make([]byte, 110), make([]byte, 0, PasswordLen)
	b.ReportAllocs()
	for b.Loop() {
		key.AppendPassword(dst, identifier)
	}
}
