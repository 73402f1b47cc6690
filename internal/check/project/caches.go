package project

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/realpath"
)

// cacheNames holds the files and folders that only tools write, and can write again.
var cacheNames = strings.Fields(`__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .pytype .eggs
	node_modules .parcel-cache .turbo .eslintcache .stylelintcache .sass-cache .nyc_output .zig-cache .DS_Store`)

// outputNames holds the usual names of build output. People use them for their own files too, so Git must ignore one.
var outputNames = strings.Fields(
	`build _build dist target out obj bin coverage htmlcov .coverage coverage.xml coverage.out
	.venv venv .cache .next .nuxt .output .svelte-kit .astro .angular .vite .docusaurus .expo .gradle .dart_tool .build
	.stack-work dist-newstyle zig-out _site storybook-static DerivedData Pods bower_components CMakeFiles CMakeCache.txt
	playwright-report test-results`)

var outputSuffixes = strings.Fields(`.o .a .so .dylib .class .pyc .pyo .pyd .egg-info .tsbuildinfo .test .gcda .gcno`)

// dataSuffixes ends the names of the files that are the user's even in a folder of build output.
var dataSuffixes = strings.Fields(`.env .db .sqlite .sqlite3 .duckdb .tfstate .pem .key .p12 .pfx .jks .keystore`)

func hasSuffix(name string, suffixes []string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// isCache reports whether a path is a cache by its name. Under a name of build output, a tool's own marker says so.
func isCache(path string) bool {
	name := filepath.Base(path)
	if slices.Contains(cacheNames, name) {
		return true
	}
	if name != "env" && !slices.Contains(outputNames, name) {
		return false
	}
	return realpath.Exists(filepath.Join(path, "pyvenv.cfg")) || realpath.Exists(filepath.Join(path, "CACHEDIR.TAG"))
}

func isOutputName(name string) bool {
	return slices.Contains(outputNames, name) || hasSuffix(name, outputSuffixes) ||
		strings.HasPrefix(name, "cmake-build-")
}

func isDataName(name string) bool {
	return hasSuffix(strings.ToLower(name), dataSuffixes) || strings.HasPrefix(name, ".env.")
}

// isGitName reports whether a name is `.git`, in any case that a file system may take for it.
func isGitName(name string) bool { return strings.EqualFold(name, ".git") }
