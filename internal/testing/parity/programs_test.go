//go:build unix

package parity

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tollbar/tollbar/internal/cli"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const (
	policyFile = "testdata/tollbar.yaml"
	toolsFile  = "testdata/tools.json"
)

// TestMain puts the commands on PATH, as processes of their own.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"tollbar":     func() { os.Exit(cli.Main(os.Args[1:])) },
		"shop-server": serveShop,
	})
}

func definitions() []byte {
	var line bytes.Buffer
	text, _ := os.ReadFile(toolsFile)
	json.Compact(&line, text)
	return line.Bytes()
}

// serveShop is an MCP server that writes down the arguments of each call before it answers.
func serveShop() {
	received, err := os.OpenFile(os.Args[1], os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		log.Fatal(err)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ Arguments json.RawMessage }
		}
		if err := json.Unmarshal(lines.Bytes(), &request); err != nil {
			log.Fatal(err)
		}
		answer := `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"shop","version":"1"}}`
		switch request.Method {
		case "tools/list":
			answer = fmt.Sprintf(`{"tools":%s}`, definitions())
		case "tools/call":
			if request.Params.Arguments == nil {
				request.Params.Arguments = []byte("{}")
			}
			fmt.Fprintf(received, "%s\n", request.Params.Arguments)
			answer = fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, result(request.Params.Arguments))
		}
		if request.ID != nil {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", request.ID, answer)
		}
	}
}

// site is one front's own state, and the commands that work on it.
type site struct {
	*testing.T
	state, keyDir string
	env           []string
}

// databases has a way to make an empty state in each.
var databases = map[string]func(testing.TB) string{"sqlite": testing.TB.TempDir, "postgres": testkit.Database}

func newSite(t *testing.T, state string) *site {
	s := &site{T: t, state: state, keyDir: filepath.Join(t.TempDir(), "keys")}
	s.env = []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH"), "TOLLBAR_POLICY=" + policyFile,
		"TOLLBAR_STATE=" + s.state, "TOLLBAR_KEY_DIR=" + s.keyDir}
	return s
}

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), "tollbar", args...)
	cmd.Env = s.env
	return cmd
}

func (s *site) run(input string, args ...string) []byte {
	s.Helper()
	var problems strings.Builder
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &problems
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("%s: %v\n%s", args, err, &problems)
	}
	return out
}

// stream is a command that answers each line with one.
type stream struct {
	*site
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func (s *site) start(args ...string) *stream {
	cmd := s.command(args...)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	testkit.Check(s, cmd.Start())
	return &stream{s, cmd, in, bufio.NewReader(out)}
}

func (s *stream) ask(line string) []byte {
	fmt.Fprintln(s.in, line)
	answer, err := s.out.ReadBytes('\n')
	testkit.Check(s, err)
	return answer
}

func (s *stream) end() {
	s.in.Close()
	if rest, _ := io.ReadAll(s.out); len(rest) > 0 {
		s.Errorf("nobody asked for %s", rest)
	}
	s.cmd.Wait()
}

var listening = regexp.MustCompile(`listening on (http://[0-9.:]+)`)

// serve returns the server's URL.
func (s *site) serve(modelURL string, more ...string) string {
	cmd := s.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, more...)...)
	cmd.Env = append(cmd.Env, "MODEL_URL="+modelURL)
	logged, _ := cmd.StderrPipe()
	testkit.Check(s, cmd.Start())
	s.Cleanup(func() { cmd.Wait() })
	for lines := bufio.NewScanner(logged); lines.Scan(); {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go io.Copy(io.Discard, logged)
			return match[1]
		}
		s.Log(lines.Text())
	}
	s.Fatal("the server did not start")
	return ""
}

func (c conversation) flags() []string {
	return []string{"--agent", "support", "--user", c.user, "--grant", c.grant, "--session", c.session}
}

func (s *site) token(c conversation) string {
	return strings.TrimSpace(string(s.run("", append([]string{"tokens", "create"}, c.flags()...)...)))
}

func decode[T any](t testing.TB, text []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}
