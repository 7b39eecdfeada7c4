package security

import (
	"github.com/clew-project/clew/internal/hadoop/ipc"
	"github.com/clew-project/clew/internal/users"
)

// RPCServer returns a server that authenticates, authorises and audits by this policy.
// In config, Simple says that the port admits users and daemons by name, and not only the holders of tokens.
func (p *Policy) RPCServer(config ipc.ServerConfig) *ipc.Server {
	config.Authorize = func(caller *ipc.Caller, protocol string) error {
		err := p.authorize(caller, protocol)
		if err != nil {
			p.Audit(Event{User: caller.User, RealUser: caller.RealUser, Peer: caller.Peer.Addr(), Action: "connect", Target: protocol, Err: err})
		}
		return err
	}
	observe := config.Observe
	config.Observe = func(outcome ipc.Outcome) {
		p.auditCall(&outcome)
		if observe != nil {
			observe(outcome)
		}
	}
	return ipc.NewServer(config)
}

// RPCClient returns a client with which the daemon calls another, by its own name or with the token in config.
func (p *Policy) RPCClient(config ipc.ClientConfig) *ipc.Client {
	config.User = users.Self()
	return ipc.NewClient(config)
}

func (p *Policy) authorize(caller *ipc.Caller, protocol string) error {
	rules := p.rules.Load()
	// Whoever obtained a token passed these checks then.
	if caller.Auth != ipc.AuthToken {
		if err := p.checkOwner(caller.Peer, caller.Local); err != nil {
			return ipc.AccessControl.Errorf("%v", err)
		}
		if caller.RealUser != "" {
			if err := rules.checkProxy(caller.User, caller.RealUser, caller.Peer.Addr()); err != nil {
				return err
			}
		}
	}
	return rules.checkService(caller, protocol)
}
