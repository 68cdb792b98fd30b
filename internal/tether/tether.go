// Package tether ties connections to a context. A client's own Close may skip
// those that are busy, or that it has not yet learnt are idle.
package tether

import (
	"context"
	"net"
)

// A DialFunc makes a connection, as [net.Dialer.DialContext] does.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// Dialer returns dial, with attempts and connections that end when life does.
// Each connection is a [*Conn].
func Dialer(life context.Context, dial DialFunc) DialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &Conn{conn, context.AfterFunc(life, func() { _ = conn.Close() })}, nil
	}
}

// A Conn closes with its context, whatever is blocked on it.
type Conn struct {
	net.Conn
	forget func() bool
}

// Close closes the connection before its context ends.
func (c *Conn) Close() error {
	c.forget()
	return c.Conn.Close()
}
