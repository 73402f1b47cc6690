//go:build linux

// Serve measures durable decisions over HTTP, beside a handler that does nothing. Its arguments are the binary, and
// the URL of an empty PostgreSQL database if that is to be measured too.
package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
	"github.com/tollbar/tollbar/internal/testing/pgproxy"
)

const (
	clients  = 64
	users    = 1000
	rounds   = 5
	round    = 3 * time.Second
	distance = 3 * time.Millisecond

	policy = `
version: 1
tools:
  issue_refund:
    schema: {type: object, required: [order_id, amount], properties: {order_id: {type: string}, amount: {type: number}}}
    grants: [refund]
    rules: [{name: small, require: args.amount <= 149}]
    limits: [{name: total, sum: args.amount, per: caller.user, window: 24h, max: 1e12}]`
	call = `{"id":%d,"session":"s","caller":{"user":"u%d","grants":["refund"]},` +
		`"tool":"issue_refund","arguments":{"order_id":"99281","amount":29}}`
)

// target is the servers that share one state, each in a process of its own.
type target struct {
	name     string
	baseline int // the target that it is compared with
	servers  []kit.Server
	proxy    *pgproxy.Proxy

	rates     []float64
	decisions int64
}

func main() {
	if os.Args[1] == "empty" {
		listener := kit.Must(net.Listen("tcp", "127.0.0.1:0"))
		log.Print("http://", listener.Addr())
		log.Fatal(http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	}
	dir := kit.Must(os.MkdirTemp("", "serve"))
	defer os.RemoveAll(dir)
	replicas := func(count int, state string) (servers []kit.Server) {
		for range count {
			servers = append(servers, kit.Serve(os.Args[1], dir, state, policy))
		}
		return servers
	}
	targets := []*target{
		{name: "empty handler", servers: []kit.Server{kit.Start(exec.Command(kit.Must(os.Executable()), "empty"))}},
		{name: "SQLite", servers: replicas(1, dir)},
	}
	if len(os.Args) > 2 {
		far, farForFour := kit.Must(pgproxy.Start(os.Args[2], distance)), kit.Must(pgproxy.Start(os.Args[2], distance))
		targets = append(targets,
			&target{name: "PostgreSQL", servers: replicas(1, os.Args[2])},
			&target{name: "4 replicas", baseline: 2, servers: replicas(4, os.Args[2])},
			&target{name: "distant PostgreSQL", baseline: 2, servers: replicas(1, far.URL), proxy: far},
			&target{name: "4 distant replicas", baseline: 4, servers: replicas(4, farForFour.URL), proxy: farForFour})
	}
	for range rounds {
		for _, t := range targets {
			t.load()
		}
	}
	for _, t := range targets {
		t.report(targets[t.baseline])
	}
}

// report prints a target's figures, and stops it.
func (t *target) report(baseline *target) {
	rate := kit.Median(t.rates)
	fmt.Printf("%-18s %6.0f a second  %3.0f%% of %-18s %3d MB", t.name, rate, 100*rate/kit.Median(baseline.rates),
		baseline.name, kit.PeakMB(t.servers[0].Cmd))
	if t.proxy != nil {
		batches := float64(t.proxy.Batches.Load())
		fmt.Printf("  each batch: %.1f decisions, %.1f round trips",
			float64(t.decisions)/batches, float64(t.proxy.Trips.Load())/batches)
	}
	fmt.Println()
	for _, s := range t.servers {
		s.Stop()
	}
}

var ids atomic.Int64

// load runs one round. Each call has an id of its own, and is made for a random user.
func (t *target) load() {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	defer client.CloseIdleConnections()
	var all sync.WaitGroup
	before, began := ids.Load(), time.Now()
	for i := range clients {
		s := t.servers[i%len(t.servers)]
		all.Go(func() {
			for time.Since(began) < round {
				request := kit.Must(http.NewRequest("POST", s.URL+"/v1/events",
					strings.NewReader(fmt.Sprintf(call, ids.Add(1), rand.N(users)))))
				request.Header = http.Header{
					"Authorization": {"Bearer " + s.Token}, "Content-Type": {"application/json"},
				}
				response, err := client.Do(request)
				if err != nil {
					log.Fatal(err)
				}
				body := kit.Must(io.ReadAll(response.Body))
				kit.Must(0, response.Body.Close())
				if s.Token != "" && !bytes.Contains(body, []byte(`"decision":"allow"`)) {
					log.Fatalf("%s: %s", t.name, body)
				}
			}
		})
	}
	all.Wait()
	t.decisions += ids.Load() - before
	t.rates = append(t.rates, float64(ids.Load()-before)/time.Since(began).Seconds())
	time.Sleep(2 * time.Second) // the detectors catch up, and not in another target's round
}
