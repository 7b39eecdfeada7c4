package ipc

import (
	"bytes"
	"context"
	"net"
)

// Tunnel authenticates to the client's first address, and returns the connection for another library to use as a plain
// one with simple authentication. That library's preamble and connection context are dropped, and the rest gets the
// protection that was agreed. It is for the HDFS client, which can neither sign nor seal a token connection.
func (c *Client) Tunnel(ctx context.Context, protocol string) (net.Conn, error) {
	conn, err := c.dial(ctx, c.config.Addresses[0], protocol)
	if err != nil {
		return nil, err
	}
	t := &tunnel{Conn: conn.conn, inner: conn, preambleLeft: preambleLen}
	if conn.protected == nil {
		return t, nil
	}
	return &protectedTunnel{tunnel: t}, nil
}

type tunnel struct {
	net.Conn
	inner        *clientConn
	preambleLeft int
	outgoing     framer
}

func (t *tunnel) Write(data []byte) (int, error) {
	skipped := min(t.preambleLeft, len(data))
	t.preambleLeft -= skipped
	if err := t.outgoing.feed(data[skipped:], plainSink{t.inner, t.forward}); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (t *tunnel) forward(frame []byte) error {
	if id, _, _, err := scanRequest(frame); err != nil || id == contextCallID {
		return err
	}
	return t.inner.write(withLength(frame))
}

func withLength(frame []byte) []byte { return setLength(append(make([]byte, lengthLen), frame...)) }

type protectedTunnel struct {
	*tunnel
	incoming bytes.Buffer
}

func (t *protectedTunnel) Read(b []byte) (int, error) {
	for t.incoming.Len() == 0 && len(b) > 0 {
		n, err := t.Conn.Read(b)
		if n == 0 {
			return 0, err
		}
		if err := t.inner.frames.feed(b[:n], plainSink{t.inner, t.unwrap}); err != nil {
			return 0, err
		}
	}
	return t.incoming.Read(b)
}

func (t *protectedTunnel) unwrap(frame []byte) error {
	return t.inner.unwrap(frame, func(plain []byte) error {
		_, err := t.incoming.Write(withLength(plain))
		return err
	})
}
