package cli

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/testkit/oauthserver"
)

// idleTerminal returns a terminal on which nobody types.
func idleTerminal(t *testing.T) *os.File {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Check(t, err)
	t.Cleanup(func() { master.Close() })
	testkit.Check(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	testkit.Check(t, err)
	terminal, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Check(t, err)
	t.Cleanup(func() { terminal.Close() })
	return terminal
}

func TestOnlyOnATerminalDoesALoginOpenTheBrowser(t *testing.T) {
	t.Parallel()
	server := oauthserver.New(t)
	s := &site{t: t, dir: testkit.Files(t, "xdg-open", "#!/bin/sh\necho \"$1\" >> opened\n", "opened", "")}
	testkit.Check(t, os.Chmod(s.path("xdg-open"), 0o700))
	s.env = []string{"PATH=" + s.dir}
	s.login(server, "other", false, "--url", server.URL+"/mcp", "--state", "other")
	hasParts(t, s.read("opened"), "!http")

	cmd := s.command("init", "--url", server.URL+"/mcp")
	cmd.Stdin, cmd.Stderr = idleTerminal(t), os.Stderr
	testkit.Check(t, cmd.Start())
	testkit.Eventually(t, "the browser", func() bool { return strings.HasSuffix(s.read("opened"), "\n") })
	back := server.Approve(t, strings.TrimSpace(s.read("opened")), "me")
	hasParts(t, testkit.Request(http.DefaultClient, "GET", back.String(), "", ""), "You are signed in")
	testkit.Check(t, cmd.Wait())
	s.whoami("--url "+server.URL+"/mcp", "whoami", "you are me")
}
