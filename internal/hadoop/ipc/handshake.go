package ipc

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// handshake is the server's state from a connection's first byte to its context.
type handshake struct {
	preamble []byte
	offered  bool
	digest   *digestServer // behind the challenge that went out with the offer
	exchange exchange      // the mechanism that the client chose
}

// exchange is the server's side of one SASL mechanism.
type exchange interface {
	// step answers a token from the client. The last step also says who the client is.
	step(token []byte) (reply []byte, done *authenticated, err error)
}

type authenticated struct {
	caller Caller
	layer  layer // nil for no protection
}

func (h *handshake) midPreamble() bool {
	return h != nil && len(h.preamble) > 0 && len(h.preamble) < preambleLen
}

// readPreamble takes what the preamble still lacks from data, and returns the rest.
func (c *serverConn) readPreamble(data []byte) ([]byte, error) {
	h := c.handshake
	n := min(len(data), preambleLen-len(h.preamble))
	h.preamble = append(h.preamble, data[:n]...)
	switch p := h.preamble; {
	case n == 0 || len(p) < preambleLen:
	case bytes.HasPrefix(p, []byte("GET ")):
		return nil, errHTTP
	case !bytes.HasPrefix(p, []byte(magic)):
		return nil, fmt.Errorf("not Hadoop RPC: the connection starts with %q, not %q", p, magic)
	case p[4] != version:
		return nil, fmt.Errorf("the client speaks Hadoop RPC version %d, and the server version %d", p[4], version)
	case p[6] == authNone:
		return data[n:], c.chooseSimple()
	case p[6] != authSASL:
		return nil, fmt.Errorf("unknown authentication protocol %d", p[6])
	}
	return data[n:], nil
}

func (c *serverConn) chooseSimple() error {
	if !c.server.config.Simple {
		return c.notEnabled(AuthSimple)
	}
	c.caller.Auth = AuthSimple
	return nil
}

func (c *serverConn) notEnabled(auth Auth) error {
	var available []string
	for _, offer := range c.server.offers() {
		available = append(available, offer.GetMethod())
	}
	// Clients look for this wording to explain a missing ticket or token.
	return AccessControl.Errorf("%.20s authentication is not enabled.  Available:%v", auth, available)
}

// offers lists the server's methods of authentication, the preferred one first.
func (s *Server) offers() []*yarnpb.RpcSasl_SaslAuth {
	var offers []*yarnpb.RpcSasl_SaslAuth
	if s.config.Tokens != nil {
		offers = append(offers, &yarnpb.RpcSasl_SaslAuth{
			Method: new(string(AuthToken)), Mechanism: new("DIGEST-MD5"), Protocol: new(""), ServerId: new(digestRealm),
		})
	}
	if k := s.config.Kerberos; k != nil {
		offers = append(offers, &yarnpb.RpcSasl_SaslAuth{Method: new(string(AuthKerberos)), Mechanism: new("GSSAPI"), Protocol: &k.Service, ServerId: &k.Host})
	}
	if s.config.Simple {
		offers = append(offers, &yarnpb.RpcSasl_SaslAuth{Method: new(string(AuthSimple)), Mechanism: new("")})
	}
	return offers
}

func (c *serverConn) continueHandshake(id int32, body []byte) error {
	switch known := c.caller.Auth != ""; {
	case id == saslCallID && !known:
		var message yarnpb.RpcSasl
		if _, err := decodeDelimited(body, &message); err != nil {
			return fmt.Errorf("malformed SASL message: %w", err)
		}
		return c.continueSASL(&message)
	case id == contextCallID && known:
		return c.acceptContext(body)
	case known:
		return fmt.Errorf("call id %d came before the connection context", id)
	default:
		return AccessControl.Errorf("call id %d came before authentication was complete", id)
	}
}

func (c *serverConn) continueSASL(message *yarnpb.RpcSasl) error {
	switch h, state := c.handshake, message.GetState(); {
	case state == yarnpb.RpcSasl_NEGOTIATE && !h.offered:
		c.offer()
		return nil
	case state == yarnpb.RpcSasl_INITIATE && h.exchange == nil && len(message.Auths) == 1:
		return c.initiate(Auth(message.Auths[0].GetMethod()), message.Token)
	case state == yarnpb.RpcSasl_RESPONSE && h.exchange != nil:
		return c.step(message.Token)
	default:
		return fmt.Errorf("unexpected SASL message %v", state)
	}
}

func (c *serverConn) offer() {
	h, offers := c.handshake, c.server.offers()
	h.offered = true
	if c.server.config.Tokens != nil {
		h.digest = newDigestServer(&c.server.config)
		offers[0].Challenge = h.digest.challenge()
	}
	c.send(saslReply(&yarnpb.RpcSasl{State: yarnpb.RpcSasl_NEGOTIATE.Enum(), Auths: offers}))
}

func (c *serverConn) initiate(auth Auth, token []byte) error {
	switch h := c.handshake; {
	case auth == AuthSimple:
		return c.chooseSimple() // the client expects no reply
	case auth == AuthToken && h.digest != nil:
		h.exchange = h.digest
	case auth == AuthKerberos && c.server.config.Kerberos != nil:
		h.exchange = &gssServer{config: &c.server.config, peer: c.caller.Peer.Addr()}
	case !h.offered:
		c.offer()
		return nil
	default:
		return c.notEnabled(auth)
	}
	return c.step(token)
}

func (c *serverConn) step(token []byte) error {
	reply, done, err := c.handshake.exchange.step(token)
	if err != nil {
		return err
	}
	if done == nil {
		c.send(saslReply(&yarnpb.RpcSasl{State: yarnpb.RpcSasl_CHALLENGE.Enum(), Token: reply}))
		return nil
	}
	c.send(saslReply(&yarnpb.RpcSasl{State: yarnpb.RpcSasl_SUCCESS.Enum(), Token: reply}))
	done.caller.Peer, done.caller.Local = c.caller.Peer, c.caller.Local
	if c.caller = done.caller; done.layer != nil {
		c.protected = &unwrapper{layer: done.layer}
	}
	return nil
}

// acceptContext ends the handshake with the names that the client claims.
func (c *serverConn) acceptContext(body []byte) error {
	var claimed yarnpb.IpcConnectionContext
	if _, err := decodeDelimited(body, &claimed); err != nil {
		return fmt.Errorf("malformed connection context: %w", err)
	}
	switch user := claimed.GetUserInfo().GetEffectiveUser(); {
	case c.caller.Auth == AuthSimple && user == "":
		return errors.New("the connection context names no user")
	case c.caller.Auth == AuthSimple:
		c.caller.User, c.caller.RealUser = user, claimed.GetUserInfo().GetRealUser()
	case user == "" || user == c.caller.User:
	case c.caller.Auth == AuthKerberos:
		c.caller.User, c.caller.RealUser = user, c.caller.User
	default:
		return AccessControl.Errorf("the token belongs to %s, but the client claims to be %.100q", c.caller.User, user)
	}
	c.handshake = nil
	return c.shortenNames()
}

func (c *serverConn) shortenNames() (err error) {
	shorten := c.server.config.ShortName
	if shorten == nil || c.caller.Auth == AuthToken {
		return nil
	}
	if c.caller.User, err = shorten(c.caller.User); err == nil && c.caller.RealUser != "" {
		c.caller.RealUser, err = shorten(c.caller.RealUser)
	}
	if err != nil {
		return AccessControl.Errorf("%v", err)
	}
	return nil
}
