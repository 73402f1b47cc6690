//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
)

const capKiB = 1_500_000_000 / 1024

// policy takes the URL of an MCP server, and a limit's window.
const policy = `
version: 1
screen: {arguments: {secrets: deny}, result: {secrets: redact, cards: redact}}
servers: {crm: {url: %q, headers: {User: "${caller.user}"}}} # the header gives each session a connection of its own
tools:
  "crm__*": {}
  small: {schema: true, rules: [{name: low, require: args.amount < 100}]}
  save: {schema: {type: object, properties: {v: {}}}}
  total: {schema: true, rules: [{name: low, require: "sum(args.x.map(v, 1 / v)) < 100"}]}
  match: {schema: true, rules: [{name: plain, require: "!args.v.matches('[a-z]{1,900}[0-9]')"}]}
  pay: {schema: true, limits: [{name: total, sum: args.amount, window: %s, max: 1e12}]}
  find:
    schema:
      type: object
      properties: {filter: {$ref: "#/$defs/filter"}}
      $defs:
        filter:
          anyOf:
            - {type: object, required: [and], properties: {and: {$ref: "#/$defs/list"}, not: {$ref: "#/$defs/filter"}}}
            - {type: object, required: [or], properties: {or: {$ref: "#/$defs/list"}, not: {$ref: "#/$defs/filter"}}}
            - {type: object, required: [not], properties: {not: {$ref: "#/$defs/filter"}}}
            - {type: object, required: [field], properties: {field: {type: string}}}
        list: {type: array, items: {$ref: "#/$defs/filter"}}`

// site is a capped server on a new state, with an MCP server behind it.
type site struct {
	kit.Server
	binary, dir  string
	upstream     *httptest.Server
	client       *http.Client
	heavy, other string // tokens

	replica kit.Server // if a row has started one
	held    []net.Conn
}

func newSite(binary string) *site {
	s := &site{
		binary: binary, dir: kit.Must(os.MkdirTemp("", "fair")),
		upstream: httptest.NewServer(http.HandlerFunc(serveMCP)),
	}
	s.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 512}, Timeout: time.Minute}
	s.Server = s.serve("24h")
	s.heavy, s.other = s.token("heavy"), s.token("other")
	return s
}

// serve starts a server on the site's state, whose policy gives the limit this window.
func (s *site) serve(window string) kit.Server {
	file := filepath.Join(s.dir, window+".yaml")
	kit.Must(0, os.WriteFile(file, fmt.Appendf(nil, policy, s.upstream.URL, window), 0o600))
	const script = `ulimit -d "$1" && exec "$0" serve --listen 127.0.0.1:0 --policy "$2" --state "$3" --key-dir "$3"`
	return kit.Start(exec.Command("sh", "-c", script, s.binary, strconv.Itoa(capKiB), file, s.dir))
}

func (s *site) run(words ...string) string {
	words = append(words, "--policy", filepath.Join(s.dir, "24h.yaml"), "--state", s.dir, "--key-dir", s.dir)
	return strings.TrimSpace(string(kit.Must(exec.Command(s.binary, words...).Output())))
}

func (s *site) token(agent string) string {
	return s.run("tokens", "create", "--role", "agent", "--agent", agent, "--user", agent)
}

func (s *site) isAlive() bool {
	response, err := s.client.Get(s.URL + "/healthz")
	return err == nil && response.Body.Close() == nil
}

func (s *site) close() {
	for _, conn := range s.held {
		_ = conn.Close() // the server may have closed it
	}
	s.client.CloseIdleConnections()
	s.Stop()
	if s.replica.Cmd != nil {
		s.replica.Stop()
	}
	s.upstream.Close()
	kit.Must(0, os.RemoveAll(s.dir))
}

// post sends a body, and reads the answer to its end. It keeps only the start, to spare the cores.
func (s *site) post(url, token string, body []byte) answer {
	request := kit.Must(http.NewRequest(http.MethodPost, url, bytes.NewReader(body)))
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	began := time.Now()
	response, err := s.client.Do(request)
	if err != nil {
		return answer{noAnswer, time.Since(began)}
	}
	defer response.Body.Close()
	start, _ := io.ReadAll(io.LimitReader(response.Body, 1024)) // an error shows again below
	_, err = io.Copy(io.Discard, response.Body)
	_, rest, _ := strings.Cut(string(start), `"reason":"`)
	reason, _, _ := strings.Cut(rest, `"`)
	switch {
	case err != nil:
		reason = noAnswer
	case response.StatusCode != http.StatusOK:
		reason = strconv.Itoa(response.StatusCode)
	case bytes.Contains(start, []byte("protocolVersion")):
		reason = "ok"
	}
	return answer{reason, time.Since(began)}
}

// atOnce has the heavy token send an event so many times at once.
func (s *site) atOnce(count int, event []byte) answers {
	all := make(answers, count)
	var sending sync.WaitGroup
	for i := range all {
		sending.Go(func() { all[i] = s.post(s.URL+"/v1/events", s.heavy, event) })
	}
	sending.Wait()
	return all
}

// stall has the heavy token send an event but for its last bytes, and read nothing.
func (s *site) stall(event []byte, withheld int) {
	conn := kit.Must(net.Dial("tcp", strings.TrimPrefix(s.URL, "http://")))
	s.held = append(s.held, conn)
	const head = "POST /v1/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n" +
		"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n"
	go func() { // the server may stop reading, or close the connection
		_, _ = fmt.Fprintf(conn, head, s.heavy, len(event))
		_, _ = conn.Write(event[:len(event)-withheld])
	}()
}

// serveMCP answers every request as it would initialize.
func serveMCP(w http.ResponseWriter, r *http.Request) {
	var request struct{ ID json.RawMessage }
	if json.NewDecoder(r.Body).Decode(&request) != nil || request.ID == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	const result = `{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"crm","version":"1"}}`
	_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, request.ID, result)
}
