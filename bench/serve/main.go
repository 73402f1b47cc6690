//go:build linux

// Serve measures durable decisions over HTTP, beside a handler that does
// nothing. Its arguments are the binary, and the URL of an empty PostgreSQL
// database if that is to be measured too.
package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	clients = 64
	rounds  = 5
	round   = 2 * time.Second

	policy = `
version: 1
tools:
  issue_refund:
    schema: {type: object, required: [order_id, amount], properties: {order_id: {type: string}, amount: {type: number}}}
    grants: [refund]
    rules: [{name: small, require: args.amount <= 149}]
    limits: [{name: total, sum: args.amount, per: caller.user, max: 1e12}]`
	call = `{"id":%d,"session":"s%d","tool":"issue_refund","arguments":{"order_id":"99281","amount":29}}`
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// target is a server in a process of its own.
type target struct {
	name, url, token string
	cmd              *exec.Cmd
	rates            []float64
}

func start(name, token string, cmd *exec.Cmd) *target {
	lines := bufio.NewScanner(must(cmd.StderrPipe()))
	must(0, cmd.Start())
	lines.Scan()
	url := regexp.MustCompile(`http://[0-9.:]+`).FindString(lines.Text())
	go func() {
		for lines.Scan() {
			log.Print(lines.Text())
		}
	}()
	return &target{name: name, url: url + "/v1/events", token: token, cmd: cmd}
}

func main() {
	if os.Args[1] == "empty" {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		log.Print("http://", listener.Addr())
		log.Fatal(http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	}
	dir := must(os.MkdirTemp("", "serve"))
	defer os.RemoveAll(dir)
	must(0, os.WriteFile(filepath.Join(dir, "p.yaml"), []byte(policy), 0o600))
	targets := []*target{start("empty handler", "", exec.Command(must(os.Executable()), "empty"))}
	for i, state := range append([]string{dir}, os.Args[2:]...) {
		tollbar := func(words string) *exec.Cmd {
			return exec.Command(os.Args[1], append(strings.Fields(words), "--policy", filepath.Join(dir, "p.yaml"), "--state", state, "--key-dir", dir)...)
		}
		token := must(tollbar("tokens create --agent support --user cust_402 --grant refund").Output())
		targets = append(targets, start([]string{"SQLite", "PostgreSQL"}[i], strings.TrimSpace(string(token)), tollbar("serve --listen 127.0.0.1:0 --rate 0")))
	}
	for range rounds {
		for _, t := range targets {
			t.rates = append(t.rates, t.load())
		}
	}
	for _, t := range targets {
		must(0, t.cmd.Process.Signal(syscall.SIGTERM))
		_ = t.cmd.Wait() // the empty one dies of the signal
		slices.Sort(t.rates)
		fmt.Printf("%-14s %6.0f a second  %3.0f%%  %3d MB\n", t.name, t.rates[rounds/2], 100*t.rates[rounds/2]/targets[0].rates[rounds/2],
			t.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss*1024/1e6)
	}
}

var ids atomic.Int64

// load returns requests a second. Each client has a session, and each call an id of its own.
func (t *target) load() float64 {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	defer client.CloseIdleConnections()
	var all sync.WaitGroup
	before, began := ids.Load(), time.Now()
	for session := range clients {
		all.Go(func() {
			for time.Since(began) < round {
				request := must(http.NewRequest("POST", t.url, strings.NewReader(fmt.Sprintf(call, ids.Add(1), session))))
				request.Header = http.Header{"Authorization": {"Bearer " + t.token}, "Content-Type": {"application/json"}}
				response, err := client.Do(request)
				if err != nil {
					log.Fatal(err)
				}
				body := must(io.ReadAll(response.Body))
				if must(0, response.Body.Close()); t.token != "" && !bytes.Contains(body, []byte(`"decision":"allow"`)) {
					log.Fatalf("%s: %s", t.name, body)
				}
			}
		})
	}
	all.Wait()
	return float64(ids.Load()-before) / time.Since(began).Seconds()
}
