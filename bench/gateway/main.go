//go:build linux

// Gateway measures `tollbar serve` with 200 MCP sessions over ten servers, with and without one that hangs.
//
//	go run ./bench/gateway bin/tollbar
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tollbar/tollbar/bench/kit"
)

const (
	sessions = 200
	users    = 20
)

func main() {
	only := flag.Int("row", 0, "measure only this row, counted from 1")
	flag.Parse()
	if flag.Arg(0) == "server" {
		serveStdio(flag.Arg(1), flag.Arg(2))
		return
	}
	binary := kit.Must(filepath.Abs(flag.Arg(0)))
	fmt.Println("| Sessions begin | Hangs | The very first list | Median first list | Slowest of the others |" +
		" Peak MB, listed | Peak MB, called | Processes started |")
	fmt.Println("|---|---|---|---|---|---|---|---|")
	hung := []string{"", "url0", "own0"}
	for row := range 2 * len(hung) {
		if *only == 0 || *only == row+1 {
			measure(binary, hung[row%len(hung)], row >= len(hung))
		}
	}
}

// measure prints one row, from a new gate with a new state.
func measure(binary, hung string, atOnce bool) {
	dir := kit.Must(os.MkdirTemp("", "gateway"))
	defer os.RemoveAll(dir)
	policy, stopServers := startServers(dir, hung)
	defer stopServers()
	file := filepath.Join(dir, "tollbar.yaml")
	kit.Must(0, os.WriteFile(file, []byte(policy), 0o600))
	tollbar := func(words string) *exec.Cmd {
		return exec.Command(binary,
			append(strings.Fields(words), "--policy", file, "--state", dir, "--key-dir", dir)...)
	}
	var tokens []string
	for user := range users {
		token := kit.Must(tollbar(fmt.Sprintf("tokens create --role agent --agent chat --user u%d", user)).Output())
		tokens = append(tokens, strings.TrimSpace(string(token)))
	}
	gate := kit.Start(tollbar("serve --listen 127.0.0.1:0"))
	defer gate.Stop()

	open, took := make([]*sdk.ClientSession, sessions), make([]time.Duration, sessions)
	var opening sync.WaitGroup
	for i := range open {
		opening.Go(func() { open[i], took[i] = connectAndList(gate.URL, tokens[i%users], hung) })
		if !atOnce {
			opening.Wait()
		}
	}
	opening.Wait()
	listedMB := kit.PeakMB(gate.Cmd)
	for i, session := range open {
		for _, server := range serverNames {
			// A command that is not shared starts for each session that calls it, so only one of each user's does.
			if server != hung && (i < users || !strings.HasPrefix(server, "own")) {
				call(session, server)
			}
		}
	}
	calledMB := kit.PeakMB(gate.Cmd)
	for _, session := range open {
		_ = session.Close() // the figures are taken
	}

	if atOnce {
		slices.Sort(took)
	}
	ms := func(d time.Duration) string { return fmt.Sprintf("%.0f ms", d.Seconds()*1000) }
	fmt.Printf("| %s | %s | %s | %s | %s | %d | %d | %d |\n",
		map[bool]string{false: "One by one", true: "All at once"}[atOnce],
		map[string]string{"": "None", "url0": "A URL", "own0": "A command"}[hung],
		ms(took[0]), ms(kit.Median(took)), ms(slices.Max(took[1:])), listedMB, calledMB, countStarts(dir))
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

// connectAndList times a session from its initialize to its first list, which must have every tool that can be had.
func connectAndList(url, token, hung string) (*sdk.ClientSession, time.Duration) {
	ctx, began := context.Background(), time.Now()
	transport := &sdk.StreamableClientTransport{
		Endpoint: url + "/mcp", HTTPClient: &http.Client{Transport: bearer(token)},
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "bench", Version: "1"}, nil)
	session := kit.Must(client.Connect(ctx, transport, &sdk.ClientSessionOptions{ProtocolVersion: "2025-11-25"}))
	listed := kit.Must(session.ListTools(ctx, nil))
	took, want := time.Since(began), len(serverNames)*toolsOfEach
	if hung != "" {
		want -= toolsOfEach
	}
	if len(listed.Tools) != want {
		log.Printf("a list has %d tools, and should have %d", len(listed.Tools), want)
	}
	return session, took
}

func call(session *sdk.ClientSession, server string) {
	params := &sdk.CallToolParams{Name: server + "__get_record0", Arguments: map[string]any{"id": "1"}}
	result := kit.Must(session.CallTool(context.Background(), params))
	if result.IsError {
		log.Printf("a call of %s failed: %v", server, result.Content[0])
	}
}
