package cli

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestThePrintedEntryNamesAGivenKeyFolder(t *testing.T) {
	t.Parallel()
	server := testkit.Peer(t, "mcp-server-filesystem")
	for _, flags := range [][]string{nil, {"--key-dir", "own-keys"}} {
		dir := t.TempDir()
		args := append(append([]string{"init"}, flags...), "--", server, dir)
		out, err := command(t, dir, "tollbar", args...).CombinedOutput()
		testkit.Check(t, err)
		entry := strings.Join(strings.Fields(string(out)), "")
		want := `"--key-dir"`
		if flags != nil {
			want += "," + strconv.Quote(filepath.Join(dir, "own-keys"))
		}
		if strings.Contains(entry, want) != (flags != nil) {
			t.Errorf("with %v:\n%s", flags, out)
		}
	}
}
