package deploy_test

import (
	"crypto/x509"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

var released = flag.String("image", "", "test the image in this `FOLDER`, in place of one that the test builds")

// image is this machine's part of an OCI image, unpacked.
type image struct {
	root            string
	Entrypoint, Env []string
	User            string
	WorkingDir      string
}

// output returns what a command prints. It must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var said strings.Builder
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &said)
	}
	return strings.TrimSpace(string(out))
}

// buildImage returns the folder of an image. A release has no cgo, which would mean compiling everything again. So
// the program here is linked statically, from the packages that the other tests have compiled.
func buildImage(t *testing.T) string {
	dir := t.TempDir()
	program, packer := filepath.Join(dir, "tollbar"), filepath.Join(dir, "image")
	flags := "-s -w"
	if output(t, exec.Command("go", "env", "CGO_ENABLED")) == "1" {
		flags += " -linkmode=external -extldflags=-static"
	}
	output(t, exec.Command("go", "build", "-ldflags", flags, "-o", program, "../cmd/tollbar"))
	output(t, exec.Command("go", "build", "-C", "image", "-o", packer, "."))

	first, second := filepath.Join(dir, "first"), filepath.Join(dir, "second")
	if output(t, exec.Command(packer, first, program)) != output(t, exec.Command(packer, second, program)) {
		t.Error("one program gives two digests")
	}
	refusal, _ := exec.Command(packer, filepath.Join(dir, "third"), "/bin/sh").CombinedOutput()
	testkit.Contains(t, string(refusal), "needs a C library")
	return first
}

// unpack follows an OCI layout from its index to this machine's layers.
func unpack(t *testing.T, folder string) image {
	type descriptor struct {
		Digest   string
		Platform struct{ OS, Architecture string }
	}
	blob := func(d descriptor) string {
		return filepath.Join(folder, "blobs", strings.Replace(d.Digest, ":", "/", 1))
	}
	read := func(path string, into any) {
		text, err := os.ReadFile(path)
		testkit.Check(t, err)
		testkit.Check(t, json.Unmarshal(text, into))
	}
	var layout, index struct{ Manifests []descriptor }
	read(filepath.Join(folder, "index.json"), &layout)
	read(blob(layout.Manifests[0]), &index)
	for _, d := range index.Manifests {
		if d.Platform.OS != "linux" || d.Platform.Architecture != runtime.GOARCH {
			continue
		}
		var manifest struct {
			Config descriptor
			Layers []descriptor
		}
		var found struct{ Config image }
		read(blob(d), &manifest)
		read(blob(manifest.Config), &found)
		found.Config.root = t.TempDir()
		for _, layer := range manifest.Layers {
			output(t, exec.Command("tar", "--no-same-owner", "-xzf", blob(layer), "-C", found.Config.root))
		}
		return found.Config
	}
	t.Fatalf("the image has nothing for %s", runtime.GOARCH)
	return image{}
}

func TestTheImage(t *testing.T) {
	testkit.Program(t, "bwrap")
	testkit.Program(t, "helm")
	folder := *released
	if folder == "" {
		folder = buildImage(t)
	}
	unpacked := unpack(t, folder)

	roots, err := os.ReadFile(filepath.Join(unpacked.root, "etc/ssl/certs/ca-certificates.crt"))
	testkit.Check(t, err)
	if !x509.NewCertPool().AppendCertsFromPEM(roots) {
		t.Error("it has no root certificate")
	}
	t.Run("with the chart's defaults", func(t *testing.T) { testOnePod(t, unpacked) })
	t.Run("as two replicas under TLS", func(t *testing.T) { testReplicas(t, unpacked) })
}
