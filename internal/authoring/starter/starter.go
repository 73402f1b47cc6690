// Package starter writes a first policy, and its tests, for a set of tools, and adds new tools to a policy.
package starter

import (
	"bytes"
	"crypto/rand"
	"embed"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"

	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

//go:embed *.tmpl example.json
var files embed.FS

// Starter says what to write. The files' names are relative to the policy.
type Starter struct {
	Name                        string
	Policy, Definitions, Schema string
	Tools                       tooldef.Set
	// Servers is the content of the key `servers`, as YAML with no indentation, or "". The names of those servers'
	// tools have their prefixes.
	Servers string
}

const screenSettings = `
# The model is shown a mark in place of each key, token or password in a result.
screen:
  result: {secrets: redact}`

// ExampleTools returns two tools for a user who has none yet.
func ExampleTools() (tooldef.Set, error) {
	text, err := files.ReadFile("example.json")
	if err != nil {
		return nil, err
	}
	listing, err := tooldef.ParseListing(text)
	return listing.Set(), err
}

// Write returns the text of the policy and of its tests.
func (s Starter) Write() (policy, tests []byte, err error) {
	tools := describe(s.Tools)
	data := struct {
		Starter
		testCalls
		Entries, Screen string
	}{s, findTestCalls(tools), entries(tools), screenSettings}
	return render(files, "policy.tmpl", "tests.tmpl", data)
}

// render fills in the templates of a policy and of its tests.
func render(from fs.FS, policyFile, testFile string, data any) (policy, tests []byte, err error) {
	functions := template.FuncMap{"yaml": yamledit.Scalar, "indent": yamledit.Indent, "join": strings.Join}
	templates, err := template.New("").Funcs(functions).ParseFS(from, policyFile, testFile)
	if err != nil {
		return nil, nil, err
	}
	var policyText, testText bytes.Buffer
	err = errors.Join(
		templates.ExecuteTemplate(&policyText, path.Base(policyFile), data),
		templates.ExecuteTemplate(&testText, path.Base(testFile), data),
	)
	return policyText.Bytes(), testText.Bytes(), err
}

func isUnprintable(r rune) bool { return !strconv.IsPrint(r) }

// comment makes one line of a server's words, so that they cannot become policy.
func comment(text string, length int) string {
	return hint.Clip(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || isUnprintable(r) }),
		" "), length)
}

var notInName = lazy.Regexp(`[^a-z0-9]+`)

// UniqueName returns a policy's name: the folder's, and a random part that keeps two projects from sharing one state.
func UniqueName(dir string) string {
	name := notInName().ReplaceAllString(strings.ToLower(filepath.Base(dir)), "-")
	return strings.TrimLeft(strings.TrimRight(name[:min(len(name), 40)], "-")+"-"+strings.ToLower(rand.Text()[:8]), "-")
}
