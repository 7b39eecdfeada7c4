package ipc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

var goodToken = &yarnpb.Token{Identifier: []byte("bob"), Password: []byte("secret of bob")}

func testTokens(identifier []byte) (Caller, []byte, error) {
	if string(identifier) == "expired" {
		return Caller{}, nil, errors.New("the token has expired")
	}
	return Caller{User: string(identifier), Token: len(identifier)}, append([]byte("secret of "), identifier...), nil
}

// The tests' one method takes a word and answers with words.
var echo = yarnpb.GetGroupsForUser

type echoHandler = func(context.Context, *Caller, *yarnpb.GetGroupsForUserRequest) (*yarnpb.GetGroupsForUserResponse, error)

func echoCaller(_ context.Context, c *Caller, r *yarnpb.GetGroupsForUserRequest) (*yarnpb.GetGroupsForUserResponse, error) {
	switch r.GetUser() {
	case "missing":
		return nil, fmt.Errorf("looking: %w", ApplicationNotFound.Errorf("no such application"))
	case "plain":
		return nil, errors.New("plain failure")
	case "panic":
		panic("broken")
	}
	return &yarnpb.GetGroupsForUserResponse{Groups: []string{r.GetUser(), c.User, c.RealUser, string(c.Auth), fmt.Sprint(c.Token)}}, nil
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func newTestServer(t testing.TB, config ServerConfig, handler echoHandler) *Server {
	config.Log = slog.New(slog.DiscardHandler)
	s := NewServer(config)
	Handle(s, echo, handler)
	t.Cleanup(func() { s.Close() })
	return s
}

func serve(t testing.TB, config ServerConfig, handler echoHandler) string {
	t.Helper()
	s, listener := newTestServer(t, config, handler), listen(t)
	go s.Serve(listener) //nolint:errcheck // it ends with the test
	return listener.Addr().String()
}

func connect(t testing.TB, config ClientConfig, addresses ...string) *Client {
	config.Addresses = addresses
	c := NewClient(config)
	t.Cleanup(func() { c.Close() })
	return c
}

func say(ctx context.Context, c *Client, word string) (string, error) {
	response, err := Call(ctx, c, echo, &yarnpb.GetGroupsForUserRequest{User: &word})
	return strings.Join(response.GetGroups(), "|"), err
}

func wantError(t *testing.T, err error, class Class, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %#v (%v), want a %v that says %q", err, err, class, text)
	}
}

func TestAuthentication(t *testing.T) {
	both, tokensOnly, simpleOnly := ServerConfig{Simple: true, Tokens: testTokens}, ServerConfig{Tokens: testTokens}, ServerConfig{Simple: true}
	forged := &yarnpb.Token{Identifier: []byte("root"), Password: goodToken.Password}
	for name, test := range map[string]struct {
		server ServerConfig
		client ClientConfig
		want   string
		class  Class
	}{
		"simple":                 {both, ClientConfig{User: "alice"}, "hi|alice||SIMPLE|<nil>", ""},
		"proxy":                  {both, ClientConfig{User: "alice", RealUser: "hive"}, "hi|alice|hive|SIMPLE|<nil>", ""},
		"token":                  {both, ClientConfig{User: "alice", Token: goodToken}, "hi|bob||TOKEN|3", ""},
		"token at a simple port": {simpleOnly, ClientConfig{User: "alice", Token: goodToken}, "hi|alice||SIMPLE|<nil>", ""},
		"simple at a token port": {tokensOnly, ClientConfig{User: "alice"}, "SIMPLE authentication is not enabled", AccessControl},
		"forged":                 {both, ClientConfig{Token: forged}, "password does not match", InvalidToken},
		"expired":                {both, ClientConfig{Token: &yarnpb.Token{Identifier: []byte("expired")}}, "has expired", InvalidToken},
		"too little protection":  {ServerConfig{Tokens: testTokens, Protection: []Protection{Privacy}}, ClientConfig{Token: goodToken}, "no common protection", AccessControl},
		"nameless":               {both, ClientConfig{}, "names no user", Yarn},
	} {
		t.Run(name, func(t *testing.T) {
			test.client.RetryFor = time.Hour // none of these may be retried
			got, err := say(t.Context(), connect(t, test.client, serve(t, test.server, echoCaller)), "hi")
			if test.class != "" {
				wantError(t, err, test.class, test.want)
			} else if err != nil || got != test.want {
				t.Errorf("got %q, %v, want %q", got, err, test.want)
			}
		})
	}
}

func TestErrorsFailOneCall(t *testing.T) {
	c := connect(t, ClientConfig{User: "alice", RetryFor: time.Hour}, serve(t, ServerConfig{Simple: true}, echoCaller))
	_, err := say(t.Context(), c, "missing")
	wantError(t, err, ApplicationNotFound, "looking: no such application")
	conn := c.conn.Load()
	_, err = say(t.Context(), c, "plain")
	wantError(t, err, Yarn, "plain failure")
	_, err = say(t.Context(), c, "panic")
	wantError(t, err, Yarn, "internal error in getGroupsForUser")
	_, err = Call(t.Context(), c, yarnpb.RefreshQueues, &yarnpb.RefreshQueuesRequest{})
	wantError(t, err, FeatureNotEnabled, `does not support the method "refreshQueues"`)
	_, err = Call(t.Context(), c, yarnpb.Allocate, &yarnpb.AllocateRequest{})
	wantError(t, err, Yarn, "this port does not serve")
	err = CallBytes(t.Context(), c, echo, []byte("\xff\xff"), nil)
	wantError(t, err, Yarn, "malformed getGroupsForUser request")
	if _, err := say(t.Context(), c, "hi"); err != nil || c.conn.Load() != conn {
		t.Errorf("the connection did not survive: %v", err)
	}
}

func TestAuthorizeIsAskedOncePerConnection(t *testing.T) {
	var asked atomic.Int32
	address := serve(t, ServerConfig{Simple: true, Authorize: func(c *Caller, protocol string) error {
		if asked.Add(1); c.User != "alice" || protocol != echo.Protocol || !c.Peer.Addr().IsLoopback() {
			return Authorization.Errorf("not you")
		}
		return nil
	}}, echoCaller)
	alice, eve := connect(t, ClientConfig{User: "alice"}, address), connect(t, ClientConfig{User: "eve"}, address)
	for range 2 {
		if _, err := say(t.Context(), alice, "hi"); err != nil {
			t.Fatal(err)
		}
		_, err := say(t.Context(), eve, "hi")
		wantError(t, err, Authorization, "not you")
	}
	if asked.Load() != 3 {
		t.Errorf("asked %d times, want once for alice and twice for eve", asked.Load())
	}
}

func TestConcurrentCallsOfAllSizes(t *testing.T) {
	levels := []Protection{Authentication, Integrity, Privacy}
	address := serve(t, ServerConfig{Tokens: testTokens, Protection: levels}, echoCaller)
	for _, level := range levels {
		c := connect(t, ClientConfig{Token: goodToken, Protection: []Protection{level}}, address)
		var group sync.WaitGroup
		for i := range 2 * maxCallsPerConnection {
			group.Go(func() {
				word := fmt.Sprint(i) + strings.Repeat("x", i*i%5000+i/500*largeFrameBytes)
				if got, err := say(t.Context(), c, word); err != nil || got != word+"|bob||TOKEN|3" {
					t.Errorf("%s: call %d got %.20q, %v", level, i, got, err)
				}
			})
		}
		group.Wait()
	}
}

func TestHandleBytesLeavesTheHandlersBytesAlone(t *testing.T) {
	cached, _ := (&yarnpb.GetGroupsForUserResponse{Groups: []string{"cached"}}).MarshalVT()
	original := bytes.Clone(cached)
	s, listener := newTestServer(t, ServerConfig{Simple: true}, nil), listen(t)
	HandleBytes(s, echo, func(context.Context, *Caller, *yarnpb.GetGroupsForUserRequest) (Reply, error) {
		return func(b []byte) ([]byte, error) { return append(b, cached...), nil }, nil
	})
	go s.Serve(listener) //nolint:errcheck // it ends with the test
	got, err := say(t.Context(), connect(t, ClientConfig{User: "a"}, listener.Addr().String()), "hi")
	if got != "cached" || err != nil || !bytes.Equal(cached, original) {
		t.Errorf("got %q, %v", got, err)
	}
	if methods := s.Methods(); len(methods) != 1 || methods[0] != MethodName(echo) {
		t.Errorf("methods are %v", methods)
	}
}

func TestFailoverSkipsDeadAndStandbyServers(t *testing.T) {
	dead := listen(t)
	go func() {
		for conn, err := dead.Accept(); err == nil; conn, err = dead.Accept() {
			conn.Close()
		}
	}()
	standby := serve(t, ServerConfig{Simple: true}, func(context.Context, *Caller, *yarnpb.GetGroupsForUserRequest) (*yarnpb.GetGroupsForUserResponse, error) {
		return nil, Standby.Errorf("standing by")
	})
	active := serve(t, ServerConfig{Simple: true}, echoCaller)
	if _, err := say(t.Context(), connect(t, ClientConfig{User: "a"}, dead.Addr().String(), standby, active), "hi"); err != nil {
		t.Error(err)
	}
	_, err := say(t.Context(), connect(t, ClientConfig{User: "a"}, dead.Addr().String()), "hi")
	if !Transient(err) || !strings.Contains(err.Error(), "no answer from "+dead.Addr().String()) {
		t.Errorf("got %v", err)
	}
}

func TestCallCutOffByCloseIsRetriedElsewhere(t *testing.T) {
	entered := make(chan struct{})
	first, listener := newTestServer(t, ServerConfig{Simple: true}, func(ctx context.Context, _ *Caller, _ *yarnpb.GetGroupsForUserRequest) (*yarnpb.GetGroupsForUserResponse, error) {
		close(entered)
		<-ctx.Done()
		return nil, ctx.Err()
	}), listen(t)
	go first.Serve(listener) //nolint:errcheck // it ends with the test
	go func() { <-entered; first.Close() }()
	c := connect(t, ClientConfig{User: "a", RetryFor: time.Minute}, listener.Addr().String(), serve(t, ServerConfig{Simple: true}, echoCaller))
	if _, err := say(t.Context(), c, "hi"); err != nil {
		t.Error(err)
	}
}

// blockOn returns a handler that reports each call with the word "block" and holds it until its connection ends.
func blockOn(entered chan<- struct{}) echoHandler {
	return func(ctx context.Context, c *Caller, r *yarnpb.GetGroupsForUserRequest) (*yarnpb.GetGroupsForUserResponse, error) {
		if r.GetUser() == "block" {
			entered <- struct{}{}
			<-ctx.Done()
		}
		return echoCaller(ctx, c, r)
	}
}

func TestCancelTimeoutAndClose(t *testing.T) {
	entered := make(chan struct{}, 8)
	address := serve(t, ServerConfig{Simple: true}, blockOn(entered))
	c := connect(t, ClientConfig{User: "a", RetryFor: time.Hour}, address)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-entered; cancel(); <-entered; c.Close() }()
	if _, err := say(ctx, c, "block"); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled call: %v", err)
	}
	for range 2 {
		if _, err := say(t.Context(), c, "block"); !errors.Is(err, ErrClosed) {
			t.Errorf("closed client: %v", err)
		}
	}
	if _, err := say(t.Context(), connect(t, ClientConfig{User: "a", Timeout: 50 * time.Millisecond}, address), "block"); !Transient(err) {
		t.Errorf("silent server: %v", err)
	}
}

func TestFloodDoesNotStarveOthers(t *testing.T) {
	entered := make(chan struct{})
	address := serve(t, ServerConfig{Simple: true, MaxSharedCalls: 3}, blockOn(entered))
	flooder := connect(t, ClientConfig{User: "flood"}, address)
	for range 4 {
		go say(t.Context(), flooder, "block") //nolint:errcheck // it ends with the test
		<-entered
	}
	_, err := say(t.Context(), flooder, "hi")
	wantError(t, err, Retriable, "too busy")
	if _, err := say(t.Context(), connect(t, ClientConfig{User: "other"}, address), "hi"); err != nil {
		t.Error(err)
	}
}

func TestConnectionLimitIsRetriable(t *testing.T) {
	address := serve(t, ServerConfig{Simple: true, MaxConnections: 2}, echoCaller)
	first := connect(t, ClientConfig{User: "a"}, address)
	if _, err := say(t.Context(), first, "hi"); err != nil {
		t.Fatal(err)
	}
	_, err := say(t.Context(), connect(t, ClientConfig{User: "b"}, address), "hi")
	wantError(t, err, Retriable, "too many connections")
	first.Close()
	if _, err := say(t.Context(), connect(t, ClientConfig{User: "b", RetryFor: time.Minute}, address), "hi"); err != nil {
		t.Error(err)
	}
}

func BenchmarkCall(b *testing.B) {
	address := serve(b, ServerConfig{Simple: true}, func(context.Context, *Caller, *yarnpb.GetGroupsForUserRequest) (*yarnpb.GetGroupsForUserResponse, error) {
		return nil, nil
	})
	b.ReportAllocs()
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		c, request := connect(b, ClientConfig{User: "a"}, address), &yarnpb.GetGroupsForUserRequest{User: new("")}
		for pb.Next() {
			if _, err := Call(b.Context(), c, echo, request); err != nil {
				b.Error(err)
			}
		}
	})
}
