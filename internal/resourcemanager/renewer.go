package resourcemanager

import (
	"errors"
	"sync"
	"time"

	"github.com/clew-project/clew/internal/cluster"
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/hadoop/token"
	"github.com/clew-project/clew/internal/hadoop/yarnpb"
	"github.com/clew-project/clew/internal/ids"
)

// An application's delegation tokens expire within a day unless the ResourceManager keeps renewing them.

const (
	maxTokensPerApp = 100
	maxRenewing     = 32 // calls at one time
	renewalRetry    = time.Minute
	// tokenGrace is how long a token outlives its last application, for the nodes to upload logs with it.
	tokenGrace = 10 * time.Minute
)

// renewer holds the tokens of live applications. A launcher and the jobs that it starts share theirs.
type renewer struct {
	mu     sync.Mutex
	tokens map[string]*renewal // by identifier and password
	byApp  map[ids.App][]*renewal
	calls  chan struct{}
}

type renewal struct {
	key   string
	token *yarnpb.Token
	timer *time.Timer

	// The renewer's lock guards these.
	apps        int
	unusedSince time.Time
	// keep is set by an application that wants the token left in force when it ends.
	keep bool
}

func newRenewer() *renewer {
	return &renewer{tokens: map[string]*renewal{}, byApp: map[ids.App][]*renewal{}, calls: make(chan struct{}, maxRenewing)}
}

// trackTokens is the observer that follows which tokens are in use.
func (rm *ResourceManager) trackTokens(_ *View, events []cluster.Event) {
	t := rm.term.Load()
	for i := range events {
		switch e := &events[i]; e.Kind {
		case cluster.AppSubmitted, cluster.AppRecovered:
			if launch := dataOf(e.App).launch.Load(); launch != nil {
				t.useTokens(e.App.ID, decoded[yarnpb.ApplicationSubmissionContext](*launch))
			}
		case cluster.AppEnded:
			t.renewer.release(e.App.ID)
		}
	}
}

func (t *term) useTokens(app ids.App, submitted *yarnpb.ApplicationSubmissionContext) {
	credentials, err := token.ParseCredentials(submitted.GetAmContainerSpec().GetTokens())
	if err != nil {
		return // Submit refuses such an application
	}
	r := t.renewer
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, held := range credentials.Tokens {
		if kind := held.GetKind(); kind != token.KindHDFS && kind != token.KindDelegation || len(r.byApp[app]) == maxTokensPerApp {
			if kind == "kms-dt" || kind == "WEBHDFS delegation" || kind == "SWEBHDFS delegation" {
				t.rm.log.Warn("clew does not renew tokens of this kind, as Hadoop would", "application", app, "kind", kind)
			}
			continue
		}
		key := string(token.AppendWritable(nil, held))
		if r.tokens[key] == nil {
			fresh := &renewal{key: key, token: held}
			r.tokens[key], fresh.timer = fresh, time.AfterFunc(0, func() { t.attend(fresh) })
		}
		r.tokens[key].apps++
		r.tokens[key].keep = r.tokens[key].keep || !submitted.GetCancelTokensWhenComplete()
		r.byApp[app] = append(r.byApp[app], r.tokens[key])
	}
}

func (r *renewer) release(app ids.App) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, used := range r.byApp[app] {
		if used.apps--; used.apps == 0 {
			used.unusedSince = time.Now()
			used.timer.Reset(0)
		}
	}
	delete(r.byApp, app)
}

// attend renews a token and sets its timer again, or lets go of one that has been unused for tokenGrace.
func (t *term) attend(due *renewal) {
	r := t.renewer
	select {
	case r.calls <- struct{}{}:
		defer func() { <-r.calls }()
	case <-t.ctx.Done():
	}
	if t.ctx.Err() != nil {
		return
	}
	if retired, cancel := r.retire(due); retired {
		if cancel {
			t.logTokenFailure("cancel", due.token, t.cancelToken(due.token))
		}
		return
	}
	wait := t.renewToken(due.token)
	r.mu.Lock()
	defer r.mu.Unlock()
	if due.apps == 0 {
		wait = min(wait, tokenGrace-time.Since(due.unusedSince))
	}
	due.timer.Reset(wait)
}

func (r *renewer) retire(due *renewal) (retired, cancel bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if due.apps > 0 || time.Since(due.unusedSince) < tokenGrace {
		return false, false
	}
	tracked := r.tokens[due.key] == due
	if tracked {
		delete(r.tokens, due.key)
	}
	return true, tracked && !due.keep
}

// renewToken returns how long to wait for the next renewal.
func (t *term) renewToken(held *yarnpb.Token) time.Duration {
	const never = 1000 * time.Hour
	var response yarnpb.RenewDelegationTokenResponse
	var err error
	if held.GetKind() == token.KindHDFS {
		err = t.rm.security.CallNameNode(t.ctx, held.GetService(), yarnpb.RenewDelegationToken.Name, &yarnpb.RenewDelegationTokenRequest{Token: held}, &response)
	} else {
		var expiresMs int64
		expiresMs, err = t.renewDelegation(held, t.rm.security.User())
		response.NewExpiryTime = new(uint64(expiresMs))
	}
	t.logTokenFailure("renew", held, err)
	switch {
	case errors.Is(err, ipc.InvalidToken):
		return never
	case errors.Is(err, ipc.AccessControl): // most likely a token that names another renewer, or none
		return time.Hour
	case err != nil:
		return renewalRetry
	}
	return max(time.Until(time.UnixMilli(int64(response.GetNewExpiryTime())))*3/4, time.Second)
}

func (t *term) cancelToken(held *yarnpb.Token) error {
	if held.GetKind() != token.KindHDFS {
		return t.cancelDelegation(held, t.rm.security.User())
	}
	return t.rm.security.CallNameNode(t.ctx, held.GetService(), yarnpb.CancelDelegationToken.Name, &yarnpb.CancelDelegationTokenRequest{Token: held}, &yarnpb.CancelDelegationTokenResponse{})
}

func (t *term) logTokenFailure(action string, held *yarnpb.Token, err error) {
	if err != nil && t.ctx.Err() == nil {
		t.rm.log.Warn("cannot "+action+" an application's token", "kind", held.GetKind(), "service", cut(held.GetService(), 200), "cause", err)
	}
}
