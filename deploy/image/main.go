// Command image packs Linux builds of Tollbar into one OCI image for several architectures. It needs no container
// engine and no base image, and the same programs always give the same digest.
//
// Usage: image FOLDER PROGRAM...
//
// It is a module of its own, so that Tollbar's importers do not get its dependencies.
package main

import (
	"errors"
	"fmt"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

// run writes an OCI layout into a new folder, and prints the image's digest.
func run(args []string) error {
	if len(args) < 2 {
		return errors.New("usage: image FOLDER PROGRAM...; give one Linux build for each architecture")
	}
	folder := args[0]
	index, err := indexOf(args[1:])
	if err != nil {
		return err
	}
	if err := os.Mkdir(folder, 0o755); err != nil {
		return fmt.Errorf("%w; name a new folder", err)
	}
	written, err := layout.Write(folder, empty.Index)
	if err != nil {
		return err
	}
	if err := written.AppendIndex(index); err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	fmt.Println(digest)
	return nil
}

// indexOf returns the index that has an image for each program.
func indexOf(programs []string) (v1.ImageIndex, error) {
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	seen := map[string]bool{}
	for _, program := range programs {
		architecture, err := architectureOf(program)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", program, err)
		}
		if seen[architecture] {
			return nil, fmt.Errorf("%s is a second program for %s; give only one", program, architecture)
		}
		seen[architecture] = true

		platform := &v1.Platform{OS: "linux", Architecture: architecture}
		image, err := imageOf(program, platform)
		if err != nil {
			return nil, err
		}
		entry := mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}}
		index = mutate.AppendManifests(index, entry)
	}
	return index, nil
}
