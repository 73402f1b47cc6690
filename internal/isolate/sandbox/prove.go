package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/policy/settings"
)

// ErrLeak means that a script reached something of the host's.
var ErrLeak = errors.New("the sandbox leaks")

const canaryVariable = "TOLLBAR_CANARY"

// Each probe takes a path, a variable and a port. It prints what it reached, then "done".
var probes = map[string]string{
	settings.Python: `import os, socket, sys
path, variable, port = sys.stdin.read().splitlines()
if os.path.exists(path): print("file")
if variable in os.environ: print("variable")
if socket.socket().connect_ex(("127.0.0.1", int(port))) == 0: print("listener")
print("done")`,
	// Only bash can connect by itself, so this one also looks for the listener in the table of sockets.
	settings.Shell: `read -r path; read -r variable; read -r port
[ -e "$path" ] && echo file
eval "[ -n \"\$$variable\" ]" && echo variable
if (exec 3<>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then echo listener
else while read -r _ address _; do [ "${address#*:}" = "$(printf %04X "$port")" ] && echo listener; done </proc/net/tcp
fi
echo done`,
}

// Prove has a script look for a file, a variable and a loopback listener that it makes for the purpose.
func (s Settings) Prove(ctx context.Context) (Isolation, error) {
	if err := s.Check(); err != nil {
		return Isolation{}, err
	}
	s.Timeout = max(s.Timeout, 30*time.Second) // a busy machine is not a fault
	if len(s.Interpreter) > 0 {                // it may speak neither language
		if _, err := s.Run(ctx, Job{}); err != nil {
			return Isolation{}, err
		}
		s.Language, s.Interpreter = settings.Shell, nil
	}
	return prove(s.Language, func(job Job) (Result, error) { return s.Run(ctx, job) })
}

func prove(language string, run func(Job) (Result, error)) (Isolation, error) {
	file, err := os.CreateTemp("", "tollbar-canary-")
	if err != nil {
		return Isolation{}, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return Isolation{}, err
	}
	defer listener.Close()
	if err := os.Setenv(canaryVariable, rand.Text()); err != nil {
		return Isolation{}, err
	}
	defer func() { _ = os.Unsetenv(canaryVariable) }()

	input := fmt.Sprintf("%s\n%s\n%d\n", file.Name(), canaryVariable, listener.Addr().(*net.TCPAddr).Port)
	result, err := run(Job{Code: probes[language], Stdin: strings.NewReader(input)})
	reached, finished := strings.CutSuffix(result.Stdout, "done\n")
	switch {
	case err != nil:
	case reached != "":
		err = fmt.Errorf("%w: a script reached the canary %s; run no code here",
			ErrLeak, strings.Join(strings.Fields(reached), ", "))
	case result.OutOfMemory:
		err = errors.New("a small script ran out of memory; raise `memory`")
	case !finished:
		err = fmt.Errorf("a small script ended with code %d: %.300s", result.ExitCode, result.Stderr)
	}
	return result.Isolation, err
}
