//go:build unix

package parity

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const (
	initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25",` +
		`"capabilities":{},"clientInfo":{"name":"agent","version":"1"}}}`
	initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
)

// shopLog is the file in which the shop's server writes down the arguments that it gets.
type shopLog struct {
	*site
	path string
}

func (s *site) newShopLog() shopLog {
	return shopLog{s, filepath.Join(testkit.Files(s, "received", ""), "received")}
}

func (l shopLog) take() string {
	text, err := os.ReadFile(l.path)
	testkit.Check(l, cmp.Or(err, os.Truncate(l.path, 0)))
	return string(bytes.TrimSpace(text))
}

func (l shopLog) wantEmpty() {
	if late := l.take(); late != "" {
		l.Errorf("the server also got %s", late)
	}
}

// performWith makes calls by a function that sends a request and returns its response.
func (l shopLog) performWith(ask func(string) []byte) func(call) effect {
	return func(c call) effect {
		request := fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,"method":"tools/call","params":{"name":%s%s}}`,
			c.id, quote(c.tool), c.member("arguments"))
		answer := decode[struct {
			Result struct {
				Content []struct{ Text string }
				Meta    map[string]*verdict `json:"_meta"`
			}
		}](l, ask(request))
		e := effect{ran: l.take(), verdict: answer.Result.Meta["tollbar/decision"]}
		if e.verdict != nil {
			e.told = answer.Result.Content[0].Text
		}
		return e
	}
}

func mcpOverStdio(s *site) func(conversation) (func(call) effect, func()) {
	received := s.newShopLog()
	return func(in conversation) (func(call) effect, func()) {
		process := s.start(append(append([]string{"mcp"}, in.flags()...), "--", "shop-server", received.path)...)
		process.ask(initialize)
		fmt.Fprintln(process.in, initialized)
		return received.performWith(process.ask), func() {
			process.end()
			received.wantEmpty()
		}
	}
}

func mcpOverHTTP(s *site) func(conversation) (func(call) effect, func()) {
	received := s.newShopLog()
	url := s.serve("http://model.example", "--", "shop-server", received.path) + "/mcp" // no model is called
	return func(in conversation) (func(call) effect, func()) {
		header := http.Header{
			"Authorization": {"Bearer " + s.token(in)}, "Content-Type": {"application/json"},
			"Accept": {"application/json, text/event-stream"},
		}
		ask := func(message string) []byte { return s.postMCP(url, header, message) }
		ask(initialize)
		ask(initialized)
		return received.performWith(ask), received.wantEmpty
	}
}

// postMCP returns the last message of the response, and adds to header the session that the server names.
func (s *site) postMCP(url string, header http.Header, message string) []byte {
	request, err := http.NewRequestWithContext(s.Context(), http.MethodPost, url, strings.NewReader(message))
	testkit.Check(s, err)
	request.Header = header.Clone()
	response, err := http.DefaultClient.Do(request)
	testkit.Check(s, err)
	defer response.Body.Close()
	if id := response.Header.Get("Mcp-Session-Id"); id != "" {
		header.Set("Mcp-Session-Id", id)
	}
	body, err := io.ReadAll(response.Body)
	testkit.Check(s, err)
	for line := range bytes.Lines(body) {
		if data, isData := bytes.CutPrefix(line, []byte("data: ")); isData {
			body = data
		}
	}
	return body
}
