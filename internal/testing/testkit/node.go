package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Node22 returns the path of a Node.js that is 22.18 or later, and so runs TypeScript. It prefers the one that
// .ci/run installs to the one on PATH.
func Node22(t testing.TB) string {
	t.Helper()
	Outside(t, "node")
	path := filepath.Join(Root(), ".tools", "node22", "bin", "node")
	if _, err := os.Stat(path); err != nil {
		path = Program(t, "node")
	}
	if exec.CommandContext(t.Context(), path, "-e", "process.exit(process.features.typescript ? 0 : 1)").Run() != nil {
		Missing(t, "Node.js 22.18 or later")
	}
	return path
}
