package ipc

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/clew-project/clew/internal/hadoop/yarnpb"
)

// dial connects, authenticates and sends the connection context.
func (c *Client) dial(ctx context.Context, address, protocol string) (*clientConn, error) {
	ctx, cancel := context.WithTimeout(ctx, min(connectTimeout, c.config.Timeout))
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	socket, err := c.config.Dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := &clientConn{client: c, address: address, conn: socket.(*net.TCPConn), pending: map[int32]*pendingCall{}}
	stop := context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Unix(1, 0)) })
	err = conn.greet(protocol)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return conn, nil
}

// greeting is the client's side of the handshake. It holds back what it has to say until it needs an answer.
type greeting struct {
	*clientConn
	unsent []byte
}

func (c *clientConn) greet(protocol string) (err error) {
	g := greeting{c, append([]byte(magic), version, 0, authNone)}
	auth, config := AuthSimple, &c.client.config
	if token := c.client.token.Load(); token != nil || config.Kerberos != nil {
		g.unsent[preambleLen-1] = authSASL
		if auth, err = g.authenticate(token); err != nil {
			return err
		}
	}
	if auth == AuthSimple && config.Kerberos != nil {
		return AccessControl.Errorf("%s uses simple authentication, but hadoop.security.authentication is kerberos here", c.address)
	}
	claim := &yarnpb.UserInformation{}
	if auth == AuthSimple || auth == AuthKerberos && config.RealUser != "" {
		claim.EffectiveUser = &config.User
	}
	if auth == AuthSimple && config.RealUser != "" {
		claim.RealUser = &config.RealUser
	}
	g.say(contextCallID, &yarnpb.IpcConnectionContext{UserInfo: claim, Protocol: &protocol})
	return g.flush()
}

func (g *greeting) say(id int32, m Encoder) {
	g.unsent = append(g.unsent, requestFrame(id, g.client.id, m)...)
}

func (g *greeting) flush() error {
	err := g.write(g.unsent)
	g.unsent = nil
	return err
}

func (g *greeting) protect(l layer) {
	if l != nil {
		g.protected = &unwrapper{layer: l}
	}
}

// ask sends a SASL message and returns the server's.
func (g *greeting) ask(m *yarnpb.RpcSasl) (*yarnpb.RpcSasl, error) {
	g.say(saslCallID, m)
	if err := g.flush(); err != nil {
		return nil, err
	}
	frame, err := readHandshakeFrame(g.conn)
	if err != nil {
		return nil, err
	}
	_, _, body, err := scanReply(frame)
	if err != nil {
		return nil, err
	}
	var reply yarnpb.RpcSasl
	if _, err := decodeDelimited(body, &reply); err != nil {
		return nil, notHadoop(err)
	}
	return &reply, nil
}

func readHandshakeFrame(r io.Reader) ([]byte, error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if length > maxHandshakeBytes {
		return nil, notHadoop(fmt.Errorf("its length would be %d bytes", length))
	}
	frame := make([]byte, length)
	_, err := io.ReadFull(r, frame)
	return frame, err
}

// authenticate takes the first of the server's offers that the client can meet.
func (g *greeting) authenticate(token *yarnpb.Token) (Auth, error) {
	reply, err := g.ask(&yarnpb.RpcSasl{State: yarnpb.RpcSasl_NEGOTIATE.Enum()})
	if err != nil || reply.GetState() == yarnpb.RpcSasl_SUCCESS {
		return AuthSimple, err
	}
	var offered []string
	for _, offer := range reply.Auths {
		switch auth := Auth(offer.GetMethod()); {
		case auth == AuthToken && token != nil:
			return auth, g.proveToken(offer, token)
		case auth == AuthKerberos && g.client.config.Kerberos != nil:
			return auth, g.proveTicket(offer)
		case auth == AuthSimple:
			g.say(saslCallID, initiate(offer, nil))
			return auth, nil
		}
		offered = append(offered, offer.GetMethod())
	}
	return "", AccessControl.Errorf("%s accepts only %v authentication", g.address, offered)
}

func initiate(offer *yarnpb.RpcSasl_SaslAuth, token []byte) *yarnpb.RpcSasl {
	offer.Challenge = nil // Hadoop compares the rest with what it offered
	return &yarnpb.RpcSasl{State: yarnpb.RpcSasl_INITIATE.Enum(), Token: token, Auths: []*yarnpb.RpcSasl_SaslAuth{offer}}
}

func (g *greeting) proveToken(offer *yarnpb.RpcSasl_SaslAuth, token *yarnpb.Token) error {
	digest, response, err := answerDigest(offer, token, g.client.config.Protection)
	if err != nil {
		return err
	}
	reply, err := g.ask(initiate(offer, response))
	if err != nil {
		return err
	}
	g.protect(digest.layer(false))
	return digest.finish(reply.Token)
}
