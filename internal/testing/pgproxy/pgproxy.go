// Package pgproxy puts PostgreSQL at a distance, and counts the round trips to it.
package pgproxy

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Proxy listens on loopback until it is closed.
type Proxy struct {
	net.Listener
	URL string

	Trips, Batches atomic.Int64 // round trips of any kind, and transactions that were committed
}

// Start returns a proxy for a database, which adds at least a delay to each round trip.
func Start(database string, delay time.Duration) (*Proxy, error) {
	config, err := pgconn.ParseConfig(database)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := url.URL{
		Scheme: "postgres", User: url.UserPassword(config.User, config.Password), Host: listener.Addr().String(),
		Path: config.Database, RawQuery: "sslmode=disable",
	}
	p := &Proxy{Listener: listener, URL: address.String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, config, delay)
		}
	}()
	return p, nil
}

// serve passes one connection on. A round trip ends when the server says that it is ready, and is held up there.
func (p *Proxy) serve(client net.Conn, config *pgconn.Config, delay time.Duration) {
	defer client.Close()
	server, err := net.Dial(pgconn.NetworkAddress(config.Host, config.Port))
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // either end may close
	}()
	from, to := bufio.NewReader(server), bufio.NewWriter(client)
	for {
		header, err := from.Peek(5) // a message's type and length
		if err != nil {
			return
		}
		kind, size := header[0], int64(binary.BigEndian.Uint32(header[1:]))+1
		if kind == 'C' {
			if message, _ := from.Peek(int(size)); string(message[5:]) == "COMMIT\x00" {
				p.Batches.Add(1)
			}
		}
		if _, err := io.CopyN(to, from, size); err != nil {
			return
		}
		if kind == 'Z' {
			p.Trips.Add(1)
			time.Sleep(delay)
		}
		if kind == 'Z' || kind == 'R' || kind == 'E' { // the server now waits for the client
			_ = to.Flush() // the next write fails too
		}
	}
}
