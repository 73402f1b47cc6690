# `make release` builds a snapshot into dist/ and publishes nothing.
version: 2
project_name: tollbar

builds:
  - main: ./cmd/tollbar
    env: [CGO_ENABLED=0] # so the binaries need no C library, and cannot use PKCS#11 keys
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath] # so that a build does not depend on where it is made
    ldflags: ["-s -w -X github.com/tollbar/tollbar/internal/cli.releaseVersion=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [LICENSE, README.md]

checksum:
  name_template: checksums.txt
