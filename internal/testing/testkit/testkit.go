// Package testkit helps this module's tests. No program imports it.
package testkit

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// packageDir is where `go test` started this process, before any test changed folder.
var packageDir, _ = os.Getwd()

// Root returns the folder of the checkout. It does not use the source file's path, which -trimpath removes.
func Root() string {
	for dir := packageDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "testing", "testkit")); err == nil {
			return dir
		}
	}
	panic("the test was started outside the checkout, in " + packageDir)
}

// Missing skips a test that lacks something, and is the only way that a test skips. It names the test in the file
// TEST_SKIP_LOG, and with TEST_NO_SKIPS it fails instead.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("TEST_NO_SKIPS") != "" {
		t.Fatalf("needs %s", what)
	}
	if log, err := os.OpenFile(os.Getenv("TEST_SKIP_LOG"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		defer log.Close()
		fmt.Fprintf(log, "%s needs %s\n", t.Name(), what)
	}
	t.Skipf("needs %s", what) //nolint:forbidigo // the one place
}

// Outside skips a test under -short. Call it before using a program other than Go and the common Unix tools.
func Outside(t testing.TB, program string) {
	t.Helper()
	if testing.Short() {
		Missing(t, program+", which -short leaves out")
	}
}

// Slow skips a test under -short. Call it in a test that takes about a second of processor time, or several of waiting.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		Missing(t, "more time than -short gives")
	}
}

// Program returns the path of an outside program.
func Program(t testing.TB, name string) string {
	t.Helper()
	Outside(t, name)
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// Runsc skips a test unless it can run Python in the sandbox.
func Runsc(t testing.TB) {
	t.Helper()
	Program(t, "runsc")
	Python(t, "json")
}

// Data returns the path of third-party test data, which is not in the repository.
// It is large, so -short skips the test.
func Data(t testing.TB, name string) string {
	t.Helper()
	Slow(t)
	path := filepath.Join(cmp.Or(os.Getenv("TEST_DATA"), filepath.Join(Root(), "..", "shared", "data")), name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, name+" in the folder TEST_DATA")
	}
	return path
}

// Peer returns the path of a program that `make test` installs.
func Peer(t testing.TB, name string) string {
	t.Helper()
	Outside(t, name)
	path := filepath.Join(Root(), ".tools", "node_modules", ".bin", name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, name+", which `make test` installs")
	}
	return path
}

// Python returns the system's interpreter, which must have a module.
func Python(t testing.TB, module string) string {
	t.Helper()
	const path = "/usr/bin/python3"
	Outside(t, path)
	if exec.Command(path, "-c", "import "+module).Run() != nil {
		Missing(t, path+" with the module "+module)
	}
	return path
}

// CheckJWT has PyJWT verify a token, and returns its claims with exact numbers.
func CheckJWT(t testing.TB, jwks []byte, token string) string {
	t.Helper()
	const script = `
import json, sys, jwt
jwks, token = sys.argv[1:]
key = jwt.PyJWKSet.from_json(jwks)[jwt.get_unverified_header(token)["kid"]]
print(json.dumps(jwt.decode(token, key.key, ["EdDSA", "ES256"], issuer="tollbar")))`
	out, err := exec.Command(Python(t, "jwt, cryptography"), "-c", script, string(jwks), token).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

// Refused fails the test unless err has a text. With none, err must be nil.
func Refused(t testing.TB, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

// Files writes pairs of a name and its text into a new folder, and returns the folder.
func Files(t testing.TB, pairs ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(pairs); i += 2 {
		Check(t, os.WriteFile(filepath.Join(dir, pairs[i]), []byte(pairs[i+1]), 0o600))
	}
	return dir
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Contains fails the test unless got has want in it.
func Contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q lacks %q", got, want)
	}
}
