//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tollbar/tollbar/bench/kit"
)

const toolsOfEach = 10

// serverNames says what each server is: a URL with a session for each client, a shared command, or one that is not.
var serverNames = []string{"url0", "url1", "url2", "url3", "shared0", "shared1", "shared2", "shared3", "own0", "own1"}

func newServer() *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "records", Version: "1"}, nil)
	schema := json.RawMessage(`{"type":"object","required":["id"],"properties":{` +
		`"id":{"type":"string","description":"The id of the record."},` +
		`"fields":{"type":"array","items":{"type":"string"},"description":"The fields to return."},` +
		`"limit":{"type":"integer","minimum":1,"description":"The most related records to return."}}}`)
	for i := range toolsOfEach {
		tool := &sdk.Tool{Name: fmt.Sprint("get_record", i), InputSchema: schema}
		tool.Description = "Returns one record by its id, " +
			"with the fields that are named and the records that it links to."
		server.AddTool(tool, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "a record"}}}, nil
		})
	}
	return server
}

// serveStdio is this program as a server. It leaves a file in dir, to be counted.
func serveStdio(dir, mode string) {
	kit.Must(0, kit.Must(os.CreateTemp(dir, "started")).Close())
	if mode == "hang" {
		kit.Must(io.Copy(io.Discard, os.Stdin))
		return
	}
	_ = newServer().Run(context.Background(), &sdk.StdioTransport{}) // it ends with its input
}

func countStarts(dir string) int { return len(kit.Must(filepath.Glob(filepath.Join(dir, "started*")))) }

// startServers starts the servers that have URLs, and returns a policy for all ten.
func startServers(dir, hung string) (policy string, stop func()) {
	server, routes := newServer(), http.NewServeMux()
	listening := httptest.NewServer(routes)
	policy = "version: 1\ntools: {'*': {}}\nservers:\n"
	for _, name := range serverNames {
		var handler http.Handler = sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil)
		mode := "answer"
		if name == hung {
			mode, handler = "hang", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body) // or it would not see the gate leave
				<-r.Context().Done()
			})
		}
		if strings.HasPrefix(name, "url") {
			routes.Handle("/"+name, handler)
			policy += fmt.Sprintf("  %s: {url: %q}\n", name, listening.URL+"/"+name)
		} else {
			const format = "  %s: {command: [%q, server, %q, %s], shared: %t}\n"
			policy += fmt.Sprintf(format, name, kit.Must(os.Executable()), dir, mode, strings.HasPrefix(name, "shared"))
		}
	}
	return policy, listening.Close
}
