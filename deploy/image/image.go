package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// user is the id of the image's user and group. It is a number, so that Kubernetes can tell that it is not root.
const user = 65532

var config = v1.Config{
	Entrypoint: []string{"/usr/local/bin/tollbar"},
	Cmd:        []string{"serve"},
	User:       fmt.Sprintf("%d:%d", user, user),
	WorkingDir: "/var/lib/tollbar",
	Env: []string{
		"PATH=/usr/local/bin",
		"HOME=/var/lib/tollbar",
		"TOLLBAR_POLICY=/etc/tollbar/policy/tollbar.yaml",
		"TOLLBAR_STATE=/var/lib/tollbar/state",
		"TOLLBAR_LISTEN=:8470",
	},
	ExposedPorts: map[string]struct{}{"8470/tcp": {}},
	Volumes:      map[string]struct{}{"/var/lib/tollbar": {}},
	Labels: map[string]string{
		"org.opencontainers.image.title":    "Tollbar",
		"org.opencontainers.image.licenses": "Apache-2.0",
	},
}

// architectureOf returns what a program runs on. It refuses one that the image could not run.
func architectureOf(program string) (string, error) {
	file, err := elf.Open(program)
	if err != nil {
		return "", fmt.Errorf("it cannot be read as a Linux program: %w", err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", errors.New("it needs a C library, and the image has none; build it with CGO_ENABLED=0")
	}
	switch file.Machine {
	case elf.EM_X86_64:
		return "amd64", nil
	case elf.EM_AARCH64:
		return "arm64", nil
	}
	return "", fmt.Errorf("it is for %v; build it for amd64 or arm64", file.Machine)
}

// imageOf returns the image of one program.
func imageOf(program string, platform *v1.Platform) (v1.Image, error) {
	archive, err := rootArchive(program)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Config: config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// rootArchive returns the image's files as a tar archive. They have no dates, which keeps the digest the same.
func rootArchive(program string) ([]byte, error) {
	binary, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	entries := []struct {
		name    string // a folder's ends with a slash
		mode    int64
		owner   int
		content []byte
	}{
		{"etc/", 0o755, 0, nil},
		{"etc/group", 0o644, 0, fmt.Appendf(nil, "root:x:0:\ntollbar:x:%d:\n", user)},
		{"etc/passwd", 0o644, 0, fmt.Appendf(nil, "root:x:0:0::/:\ntollbar:x:%d:%d::/var/lib/tollbar:\n", user, user)},
		{"etc/ssl/", 0o755, 0, nil},
		{"etc/ssl/certs/", 0o755, 0, nil},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, 0, certificates()},
		{"tmp/", 0o1777, 0, nil},
		{"usr/", 0o755, 0, nil},
		{"usr/local/", 0o755, 0, nil},
		{"usr/local/bin/", 0o755, 0, nil},
		{"usr/local/bin/tollbar", 0o755, 0, binary},
		{"var/", 0o755, 0, nil},
		{"var/lib/", 0o755, 0, nil},
		{"var/lib/tollbar/", 0o700, user, nil},
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Mode: e.mode, Uid: e.owner, Gid: e.owner, Size: int64(len(e.content))}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(e.content); err != nil {
			return nil, err
		}
	}
	err = writer.Close()
	return archive.Bytes(), err
}

// certificates returns Mozilla's root certificates, as go.mod pins them. It leaves out those that Mozilla trusts only
// with a condition, which a PEM file cannot state.
func certificates() []byte {
	var text []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}
