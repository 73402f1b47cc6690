package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/hook/relay"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// relayedHost plays a host whose hooks have a PID namespace of their own, and reach a gate outside it.
type relayedHost struct {
	*hookedHost
	server *relay.Server
}

func newRelayedHost(t *testing.T, h *hookedHost) relayedHost {
	testkit.Program(t, "bwrap")           // a machine that has it allows these namespaces
	dir, err := os.MkdirTemp("", "relay") //nolint:usetesting // a test's own folder is too long for a socket
	testkit.Check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	a := &app{policyFile: filepath.Join(h.dir, "tollbar.yaml"), caller: event.Caller{User: "bob"}}
	p, err := a.loadPolicy()
	testkit.Check(t, err)
	g, err := gate.Open(t.Context(), p, gate.Config{State: filepath.Join(dir, "state")})
	testkit.Check(t, err)
	t.Cleanup(func() { g.Close() })
	server, err := a.relayHooks(t.Context(), g, filepath.Join(dir, "hook"), h.dir, nil)
	testkit.Check(t, err)
	t.Cleanup(func() { server.Close() })
	h.env = append(h.env, relay.Variable+"="+filepath.Join(dir, "hook"))
	return relayedHost{h, server}
}

// relay runs a hook whose own flags name a broken policy, and another user.
func (h relayedHost) relay(stdin io.Reader, flags ...string) hookReply {
	cmd := h.command(append([]string{"hook", h.name, "--policy", "broken.yaml", "--user", "ann", "--timeout", "5m"}, flags...)...)
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
	}
	testkit.Check(h.t, cmd.Run())
	return hookReply{0, stdout.String(), stderr.String()}
}

func (h relayedHost) relayCall(tool, arguments string) hookReply {
	return h.relay(strings.NewReader(h.call(h.newCall(tool, arguments))))
}

func TestARelayedHookIsDecidedByTheGateOutside(t *testing.T) {
	t.Parallel()
	for _, model := range hostModels {
		h := newRelayedHost(t, newHookedHost(t, model))
		h.expect(goesOn, h.relayCall("run", `{"command":"ls"}`))
		h.expect(blocked, h.relayCall("run", `{"command":"rm"}`), "Do not remove files.")
		testkit.Contains(t, h.relayCall("balance", "{}").stdout, "bob")
		h.expect(blocked, h.try("", "run", `{"command":"ls"}`), "not outside the confinement")

		testkit.Check(t, h.server.Close())
		h.expect(blocked, h.relayCall("run", `{"command":"ls"}`), "does not lead to the gate")
	}
}

func TestARelayedHookFollowsThePolicyOnDisk(t *testing.T) {
	t.Parallel()
	h := newRelayedHost(t, newHookedHost(t, claudeModel))
	h.expect(blocked, h.relayCall("run", `{"command":"rm"}`))
	h.write("tollbar.yaml", strings.Replace(hookedPolicy, `!= "rm"`, `!= "rmdir"`, 1))
	h.expect(goesOn, h.relayCall("run", `{"command":"rm"}`))
	h.write("tollbar.yaml", "version: 1\ntols: {}")
	for range 2 {
		h.expect(blocked, h.relayCall("run", `{"command":"ls"}`), "tols")
	}
	h.write("tollbar.yaml", hookedPolicy)
	h.expect(goesOn, h.relayCall("run", `{"command":"ls"}`))
}

func TestARelayedHookRefusesWhatTakesTooLong(t *testing.T) {
	t.Parallel()
	h := newRelayedHost(t, newHookedHost(t, claudeModel))
	endless, open, err := os.Pipe()
	testkit.Check(t, err)
	defer open.Close()
	defer endless.Close()
	h.expect(blocked, h.relay(endless, "--timeout", "100ms"), "did not end in time")
	h.expect(blocked, h.relay(strings.NewReader(h.call(h.newCall("slow", "{}"))), "--timeout", "200ms"))
}

func TestARelayedHookExitsBeforeTheCostlyPackagesAreInitialised(t *testing.T) {
	t.Parallel()
	h := newRelayedHost(t, newHookedHost(t, claudeModel))
	h.env = append(h.env, "GODEBUG=inittrace=1")
	relayed, refused := h.relayCall("run", `{"command":"ls"}`), h.try("", "run", `{"command":"ls"}`)
	for _, costly := range []string{"jsonschema/v6 ", "protobuf/reflect/protodesc ", "modernc.org/sqlite "} {
		testkit.Contains(t, refused.stderr, costly)
		if strings.Contains(relayed.stderr, costly) {
			t.Errorf("%swas initialised", costly)
		}
	}
}
