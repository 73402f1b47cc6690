package mcp

import (
	"bufio"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// onLoopback makes Node's servers listen on loopback alone, and print their port.
const onLoopback = `import http from "node:http";
const listen = http.Server.prototype.listen;
http.Server.prototype.listen = function (port) {
  return listen.call(this, Number(port), "127.0.0.1", () => console.log("port " + this.address().port));
};`

// startEverything starts the reference server of the TypeScript SDK. It returns its port, and what kills it.
func startEverything(t *testing.T, transport, port string) (string, func()) {
	preload := "data:text/javascript," + url.PathEscape(onLoopback)
	cmd := exec.Command(testkit.Program(t, "node"), "--import", preload, testkit.Peer(t, "mcp-server-everything"), transport)
	cmd.Env = []string{"PORT=" + port}
	out, err := cmd.StdoutPipe()
	testkit.Check(t, err)
	testkit.Check(t, cmd.Start())
	kill := func() {
		cmd.Process.Kill()
		cmd.Wait()
	}
	t.Cleanup(kill)
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if port, ok := strings.CutPrefix(lines.Text(), "port "); ok {
			return port, kill
		}
	}
	t.Fatal("it did not listen")
	return "", nil
}

// Over Streamable HTTP, this server answers 400 for a session that it does not know. Over SSE, it does not answer.
func TestTheReferenceServerIsJoinedAgainAfterARestart(t *testing.T) {
	for transport, path := range map[string]string{"streamableHttp": "/mcp", "sse": "/sse"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			port, kill := startEverything(t, transport, "0")
			c := joinedTo(t, "tools: {echo: {}}", policy.Server{URL: "http://127.0.0.1:" + port + path})
			c.asks("tools/call", `{"name":"echo","arguments":{"message":"before"}}`, "Echo: before")
			kill()
			startEverything(t, transport, port)
			c.asks("tools/call", `{"name":"echo","arguments":{"message":"after"}}`, "Echo: after")
			c.asks("tools/call", `{"name":"get-env","arguments":{}}`, "tool_not_allowlisted")
		})
	}
}
