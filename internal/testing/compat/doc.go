// Package compat holds the tests of a release's two promises. It has no other code.
//
// A program that follows a release's manual keeps working: TestSurface fails if a public name has gone or
// changed, unless testdata/surface/breaks.txt ties it to an upgrade step in the changelog.
// previous_manual.py, which `make release-check` runs, follows that manual's commands and samples.
//
// What a release stored opens whole: each testdata/vN folder has the states, ledger, keys, permit and
// policies that one release wrote.
//
//	go test ./internal/testing/compat -run TestGenerate -generate v2   # adds testdata/v2; never replaces a folder
//	go test ./internal/testing/compat -run TestSurface -rewrite        # adds new names to the baseline; never removes one
package compat
