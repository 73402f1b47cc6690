// Package compat holds the tests that keep a release's promises: what an earlier
// version stored still opens, and no public name has gone or changed. It has no other code.
//
//	go test ./internal/compat -run TestGenerate -generate v2   # adds testdata/v2; never replaces a folder
//	go test ./internal/compat -run TestSurface -rewrite        # takes today's surface as the baseline
//
// Additions pass without -rewrite, but are protected only after it. In its diff, a removed line is a break.
package compat
