package ipc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

const (
	simplePreamble = "hrpc\x09\x00\x00"
	saslPreamble   = "hrpc\x09\x00\xdf"
)

func frameOf(id int32, m Encoder) string { return string(requestFrame(id, "", m)) }

func callFrame(id int32, word string) string {
	frame := protowire.AppendBytes(startRequest(nil, id, ""), appendRequestHeader(nil, echo.Protocol, echo.Name))
	frame, _ = appendDelimited(frame, &yarnpb.GetGroupsForUserRequest{User: &word})
	return string(setLength(frame))
}

var (
	greeted   = simplePreamble + frameOf(contextCallID, &yarnpb.IpcConnectionContext{UserInfo: &yarnpb.UserInformation{EffectiveUser: new("a")}})
	negotiate = frameOf(saslCallID, &yarnpb.RpcSasl{State: yarnpb.RpcSasl_NEGOTIATE.Enum()})
)

func initiateFrame(method, token string) string {
	return frameOf(saslCallID, initiate(&yarnpb.RpcSasl_SaslAuth{Method: &method, Mechanism: new("")}, []byte(token)))
}

func dialAndSend(t testing.TB, address, data string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err := io.WriteString(conn, data); err != nil {
		t.Fatal(err)
	}
	return conn.(*net.TCPConn)
}

// fatalError reads replies up to the one that ends the connection.
func fatalError(conn net.Conn) error {
	for {
		frame, err := readHandshakeFrame(conn)
		if err == nil {
			_, _, _, err = scanReply(frame)
		}
		if err != nil {
			return err
		}
	}
}

var badStreams = map[string]struct{ data, want string }{
	"garbage":              {"SSH-2.0-OpenSSH\r\n", "not Hadoop RPC"},
	"old version":          {"hrpc\x07\x00\x00", "version 7"},
	"unknown auth":         {"hrpc\x09\x00\x05", "unknown authentication protocol"},
	"short preamble":       {"hrp", "truncated"},
	"truncated frame":      {greeted + callFrame(1, "hello")[:30], "truncated"},
	"oversized":            {greeted + "\x7f\xff\xff\xff", "over the limit of 16777216"},
	"negative length":      {greeted + "\xff\xff\xff\xff", "over the limit"},
	"oversized handshake":  {saslPreamble + "\x00\x10\x00\x00", "over the limit of 131072"},
	"empty frame":          {greeted + "\x00\x00\x00\x00", "malformed RPC header"},
	"garbage frame":        {greeted + "\x00\x00\x00\x04\x03\xff\xff\xff", "malformed RPC header"},
	"no body":              {greeted + string(setLength(startRequest(nil, 1, ""))), "malformed request"},
	"call before context":  {simplePreamble + callFrame(1, "hi"), "before the connection context"},
	"context before SASL":  {saslPreamble + greeted[preambleLen:], "before authentication"},
	"context in SASL":      {saslPreamble + negotiate + greeted[preambleLen:], "before authentication"},
	"second context":       {greeted + greeted[preambleLen:], "unexpected call id -3"},
	"second negotiation":   {saslPreamble + negotiate + negotiate, "unexpected SASL message"},
	"unknown mechanism":    {saslPreamble + negotiate + initiateFrame("PLAIN", ""), "PLAIN authentication is not enabled"},
	"empty digest":         {saslPreamble + negotiate + initiateFrame("TOKEN", ""), "password does not match"},
	"digest with no quote": {saslPreamble + negotiate + initiateFrame("TOKEN", `username="Ym9i`), "no closing quote"},
}

func TestBadStreamsGetAClearErrorAndHarmNobody(t *testing.T) {
	address := serve(t, ServerConfig{Simple: true, Tokens: testTokens}, echoCaller)
	bystander := connect(t, ClientConfig{User: "a"}, address)
	for name, test := range badStreams {
		conn := dialAndSend(t, address, test.data)
		_ = conn.CloseWrite()
		if err := fatalError(conn); !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %q, want %q", name, err, test.want)
		}
		if _, err := say(t.Context(), bystander, "hi"); err != nil {
			t.Errorf("after %s: %v", name, err)
		}
	}
}

func TestBrowserIsToldOfTheWrongPort(t *testing.T) {
	page, _ := io.ReadAll(dialAndSend(t, serve(t, ServerConfig{}, nil), "GET / HTTP/1.1\r\n\r\n"))
	if !bytes.HasPrefix(page, []byte("HTTP/1.1 404")) || !bytes.Contains(page, []byte("RPC port")) {
		t.Errorf("got %q", page)
	}
}

func TestStalledClientsAreDropped(t *testing.T) {
	address := serve(t, ServerConfig{Simple: true, StallTimeout: 50 * time.Millisecond}, echoCaller)
	for _, data := range []string{"", simplePreamble, greeted + "\x00\x00\x01"} {
		wantError(t, fatalError(dialAndSend(t, address, data)), Retriable, "did not arrive")
	}
}

func TestClientThatDoesNotReadIsDropped(t *testing.T) {
	conn := dialAndSend(t, serve(t, ServerConfig{Simple: true, StallTimeout: 200 * time.Millisecond}, echoCaller), greeted)
	frame := []byte(callFrame(1, strings.Repeat("x", 50_000)))
	var err error
	for err == nil {
		_, err = conn.Write(frame)
	}
	if strings.Contains(err.Error(), "timeout") {
		t.Errorf("the server kept the connection: %v", err)
	}
}

func TestMemoryForLargeRequestsIsBounded(t *testing.T) {
	s := newTestServer(t, ServerConfig{Simple: true, MaxFrameBytes: 1 << 20}, echoCaller)
	for i := range largeFrames + 1 {
		_, err := s.newConn(nullConn{}).consume([]byte(greeted + "\x00\x10\x00\x00"))
		if i == largeFrames {
			wantError(t, err, Retriable, "large requests")
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func TestReplayedDigestIsRefused(t *testing.T) {
	config := &ServerConfig{Tokens: testTokens, Protection: orAuthentication(nil)}
	first, second := newDigestServer(config), newDigestServer(config)
	_, response, _ := answerDigest(&yarnpb.RpcSasl_SaslAuth{Challenge: first.challenge()}, goodToken, config.Protection)
	if _, _, err := first.step(response); err != nil {
		t.Fatal(err)
	}
	_, _, err := second.step(response)
	wantError(t, err, InvalidToken, "does not match")
}

func TestDigestMatchesTheExampleInItsRFC(t *testing.T) {
	d := digest{username: "chris", realm: "elwood.innosoft.com", password: "secret", nonce: "OA6MG9tEQGm2hh", cnonce: "OA6MHXh6VqTrRk", uri: "imap/elwood.innosoft.com", qop: "auth"}
	if !d.proves("AUTHENTICATE", "d388dad90d4bbd760a152321f2143af7") || !d.proves("", "ea40f60335c427b5527b84dbabcdfffd") {
		t.Errorf("got %s and %s", d.proof("AUTHENTICATE"), d.proof(""))
	}
}

func TestClientNamesAWebPort(t *testing.T) {
	listener := listen(t)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	_, err := say(t.Context(), connect(t, ClientConfig{User: "a", RetryFor: time.Hour}, listener.Addr().String()), "hi")
	wantError(t, err, Yarn, "is this the right port?")
}

type frameLog struct{ events []string }

func (l *frameLog) admitFrame(length int) error {
	l.events = append(l.events, fmt.Sprint(length))
	return nil
}

func (l *frameLog) handleFrame(frame []byte) error {
	l.events = append(l.events, string(frame))
	return nil
}

func TestFramesDoNotDependOnHowBytesArrive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		var want []string
		for _, frame := range rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 20)).Draw(t, "frames") {
			stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(frame))), frame...)
			want = append(want, fmt.Sprint(len(frame)), string(frame))
		}
		var f framer
		var got frameLog
		for len(stream) > 0 {
			n := rapid.IntRange(1, len(stream)).Draw(t, "chunk")
			_ = f.feed(stream[:n], &got)
			stream = stream[n:]
		}
		if !slices.Equal(got.events, want) || f.partial != nil {
			t.Fatalf("got %q, left %q, want %q", got.events, f.partial, want)
		}
	})
}

// nullConn discards what a server writes.
type nullConn struct{ net.Conn }

func (nullConn) Write(b []byte) (int, error)      { return len(b), nil }
func (nullConn) RemoteAddr() net.Addr             { return nil }
func (nullConn) LocalAddr() net.Addr              { return nil }
func (nullConn) SetReadDeadline(time.Time) error  { return nil }
func (nullConn) SetWriteDeadline(time.Time) error { return nil }

func FuzzServer(f *testing.F) {
	f.Add([]byte(greeted+callFrame(1, "hi")+callFrame(2, "plain")), uint8(9))
	for _, test := range badStreams {
		f.Add([]byte(test.data), uint8(200))
	}
	s := newTestServer(f, ServerConfig{Simple: true, Tokens: testTokens}, echoCaller)
	f.Fuzz(func(t *testing.T, data []byte, chunk uint8) {
		c := s.newConn(nullConn{})
		defer c.cancel()
		for part := range slices.Chunk(data, int(chunk)+1) {
			if _, err := c.consume(part); err != nil {
				break
			}
		}
		c.waitForCalls(0)
		c.releaseLarge()
		if c.caller.Auth == AuthToken || s.largeBytes.Load() != 0 {
			t.Errorf("authenticated as %+v without the nonce, or kept %d bytes", c.caller, s.largeBytes.Load())
		}
	})
}

func FuzzClient(f *testing.F) {
	f.Add(errorFrame(1, yarnpb.RpcResponseHeader_ERROR, Standby))
	f.Add(finishReply(append(make([]byte, replyPrefixLen), "\x10\x05"...), 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		call := &pendingCall{response: &yarnpb.AllocateResponse{}, done: make(chan error, 2)}
		c := &clientConn{pending: map[int32]*pendingCall{1: call}}
		if _, _ = c.consume(data); len(call.done)+len(c.pending) != 1 {
			t.Errorf("the call was lost or answered twice")
		}
	})
}

func FuzzDirectives(f *testing.F) {
	f.Add(`realm="a\"b", nc=1,,qop="auth,auth-int"`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parseDirectives(text)
		if got, err := parseDirectives(`a="` + quoteEscaper.Replace(text) + `"`); err != nil || got["a"] != text {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestProtectedStreamRefusesTampering(t *testing.T) {
	for _, level := range []Protection{Integrity, Privacy} {
		d := digest{password: "secret", qop: level}
		first, _ := d.layer(false).wrap([]byte("kill application 1"))
		if hidden := !bytes.Contains(first, []byte("kill")); hidden != (level == Privacy) {
			t.Errorf("%s sent %q", level, first)
		}
		for i := range first {
			altered := bytes.Clone(first)
			altered[i] ^= 1
			if _, err := d.layer(true).unwrap(altered); err == nil {
				t.Errorf("%s accepted a change of byte %d", level, i)
			}
		}
		server := d.layer(true)
		_, firstErr := server.unwrap(bytes.Clone(first))
		_, replayErr := server.unwrap(bytes.Clone(first))
		_, reflectedErr := d.layer(false).unwrap(first)
		if firstErr != nil || replayErr == nil || reflectedErr == nil {
			t.Errorf("%s: first %v, replayed %v, reflected %v", level, firstErr, replayErr, reflectedErr)
		}
		c := newTestServer(t, ServerConfig{}, nil).newConn(nullConn{})
		c.handshake, c.protected = nil, &unwrapper{layer: server}
		if _, err := c.consume([]byte(callFrame(1, "hi"))); !errors.Is(err, errUnprotected) {
			t.Errorf("%s: a call that was not wrapped got %v", level, err)
		}
	}
}

// BenchmarkIdleConnections reports what the process holds for each connection that has made a call and gone quiet,
// the client's bare socket included. Run it with -benchtime 5000x.
func BenchmarkIdleConnections(b *testing.B) {
	address := serve(b, ServerConfig{Simple: true}, echoCaller)
	held := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapInuse + stats.StackInuse)
	}
	before := held()
	for b.Loop() {
		if _, err := readHandshakeFrame(dialAndSend(b, address, greeted+callFrame(1, "hi"))); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric((held()-before)/float64(b.N), "B/connection")
}
