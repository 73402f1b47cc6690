package clientconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/tollbar/tollbar/internal/text/jsonedit"
)

// This file reads and edits the gate's own entry.

// onlyFlag starts the argument that lists the servers of one gate. It tells our entry from one that a person wrote.
const onlyFlag = "--only="

func runsTollbar(entry *hujson.Value) bool {
	program := strings.TrimSuffix(filepath.Base(jsonedit.Text(jsonedit.Member(entry, "command"))), ".exe")
	args := texts(jsonedit.Member(entry, "args"))
	return slices.Contains(args, "mcp") &&
		(program == "tollbar" || args[0] == "mcp" && slices.Contains(args, "--policy"))
}

func isGate(entry *hujson.Value) bool { return runsTollbar(entry) && onlyArgument(entry) != nil }

func onlyArgument(entry *hujson.Value) *hujson.Value {
	for _, arg := range jsonedit.Items(jsonedit.Member(entry, "args")) {
		if strings.HasPrefix(jsonedit.Text(arg), onlyFlag) {
			return arg
		}
	}
	return nil
}

// gate returns a scope's gate and its name, which the user may have changed. It is nil if there is none.
func (f *File) gate(in scope) (entry *hujson.Value, name string) {
	for _, member := range jsonedit.Members(f.section(in)) {
		if isGate(&member.Value) {
			name = jsonedit.Text(&member.Name)
			return jsonedit.Member(f.section(in), name), name
		}
	}
	return nil, ""
}

func (f *File) hasGate(in scope) bool {
	entry, _ := f.gate(in)
	return entry != nil
}

// GateFlag returns the value of a flag of the file's gate, or "" if there is no such gate or flag.
func (f *File) GateFlag(flag string) string {
	for _, in := range f.scopes {
		entry, _ := f.gate(in)
		args := texts(jsonedit.Member(entry, "args"))
		if i := slices.Index(args, flag); i >= 0 && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
}

// Uses reports whether the file has a gate with this policy.
func (f *File) Uses(policyFile string) bool {
	theirs, noTheirs := os.Stat(f.GateFlag("--policy"))
	ours, noOurs := os.Stat(policyFile)
	return noTheirs == nil && noOurs == nil && os.SameFile(theirs, ours)
}

// gateName returns the name for a new gate. A client lets a project's server replace the user's of the same name. So
// a project's file needs a name of its own, while all gates of one file share theirs.
func (f *File) gateName() string {
	for _, in := range f.scopes {
		if _, name := f.gate(in); name != "" {
			return name
		}
	}
	base := "tollbar"
	if f.project() != "" {
		base = "tollbar-project"
	}
	name := base
	isUsed := func(in scope) bool { return jsonedit.Member(f.section(in), name) != nil }
	for n := 2; slices.ContainsFunc(f.scopes, isUsed); n++ {
		name = fmt.Sprint(base, "-", n)
	}
	return name
}

// served returns the prefixes of the servers that a scope's gate starts.
func (f *File) served(in scope) []string {
	entry, _ := f.gate(in)
	list := strings.TrimPrefix(jsonedit.Text(onlyArgument(entry)), onlyFlag)
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

func (f *File) setServed(in scope, prefixes []string) {
	entry, _ := f.gate(in)
	onlyArgument(entry).Value = hujson.String(onlyFlag + strings.Join(prefixes, ","))
}

type variable struct{ name, text string }

// gateVariables returns what a scope's gate holds for one server.
func (f *File) gateVariables(in scope, prefix string) (all []variable) {
	entry, _ := f.gate(in)
	for _, member := range jsonedit.Members(jsonedit.Member(entry, "env")) {
		if name := jsonedit.Text(&member.Name); strings.HasPrefix(name, variableStem(prefix)) {
			all = append(all, variable{name, scalar(&member.Value)})
		}
	}
	return all
}

func (f *File) setVariable(in scope, v variable) {
	entry, _ := f.gate(in)
	env := f.ensureObject(entry, len(in.path)+2, "env")
	if at := jsonedit.Member(env, v.name); at == nil {
		f.Add(env, len(in.path)+3, v.name, v.text)
	} else if scalar(at) != v.text {
		at.Value = f.Render(v.text, 0)
	}
}

func (f *File) ensureObject(in *hujson.Value, depth int, key string) *hujson.Value {
	object := jsonedit.Member(in, key)
	if object == nil {
		return f.Add(in, depth, key, struct{}{})
	}
	if jsonedit.Kind(object) != '{' {
		object.Value = f.Render(struct{}{}, depth)
	}
	return object
}

// serve makes a scope's gate start a server, with these variables.
func (f *File) serve(in scope, prefix string, variables []variable) {
	if !slices.Contains(f.served(in), prefix) {
		f.setServed(in, append(f.served(in), prefix))
	}
	for _, v := range variables {
		f.setVariable(in, v)
	}
}

// stopServing takes a server and its variables out of a scope's gate, if it has them.
func (f *File) stopServing(in scope, prefix string) {
	served := f.served(in)
	if !slices.Contains(served, prefix) {
		return
	}
	f.setServed(in, slices.DeleteFunc(served, func(other string) bool { return other == prefix }))
	entry, _ := f.gate(in)
	for _, v := range f.gateVariables(in, prefix) {
		jsonedit.Delete(jsonedit.Member(entry, "env"), v.name)
	}
}
