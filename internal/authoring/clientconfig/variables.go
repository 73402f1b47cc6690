package clientconfig

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/jsonedit"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// The client expands its own variables in the gate's entry, as it did in the server's. This file does the same for the
// commands that start a server without the client.

var reference = lazy.Regexp(`\$\{([^{}]+)\}`)

// standIn takes the place of a value that only the client knows. Most servers list their tools with any key.
const standIn = "unset"

// expand replaces the client's variables in a text. It also returns the environment variables that would have given
// those that it could not find.
func (f *File) expand(in scope, text string) (expanded string, missing []string) {
	if filepath.Base(f.Path) == "claude_desktop_config.json" { // it expands nothing
		return text, nil
	}
	workspace := from(in.project, ".")
	home, _ := os.UserHomeDir() // with none, it is as unknown as any other
	fixed := map[string]string{
		"workspaceFolder": workspace, "workspaceRoot": workspace, "cwd": workspace, "userHome": home,
		"workspaceFolderBasename": filepath.Base(workspace),
		"pathSeparator":           string(filepath.Separator), "/": string(filepath.Separator),
	}
	expanded = reference().ReplaceAllStringFunc(text, func(written string) string {
		name, fallback, hasFallback := strings.Cut(written[2:len(written)-1], ":-")
		kind, id, _ := strings.Cut(name, ":")
		variable := name
		switch {
		case fixed[kind] != "":
			return fixed[kind]
		case kind == "env":
			variable = id
		case id != "": // such as ${input:token}, or ${config:some.setting}
			variable, fallback = "TOLLBAR_"+asVariable(name), f.inputDefault(name)
		}
		found := cmp.Or(os.Getenv(variable), fallback)
		if found == "" && !hasFallback {
			missing = append(missing, variable)
			return standIn
		}
		return found
	})
	return expanded, missing
}

// inputDefault returns the default of one of VS Code's `inputs`, which is named as input:ID.
func (f *File) inputDefault(name string) string {
	for _, path := range [][]string{{"inputs"}, {"mcp", "inputs"}} {
		for _, input := range jsonedit.Items(jsonedit.Member(f.Root, path...)) {
			if "input:"+jsonedit.Text(jsonedit.Member(input, "id")) == name {
				return jsonedit.Text(jsonedit.Member(input, "default"))
			}
		}
	}
	return ""
}

// Missing returns the environment variables to set for the values that Resolved had to make up.
func (s *Server) Missing() (all []string) {
	for _, v := range s.values() {
		_, missing := s.file.expand(s.scope, scalar(v.at))
		all = append(all, missing...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// SetVariables sets the variables that a server's client would give the gate, unless they are set already. A command
// such as `pin` can then start the server from a terminal.
// It reports whether the client uses that server of that policy.
func SetVariables(policyFile string, server policy.Server) (isUsed bool, err error) {
	if !exists(server.Client) {
		return false, nil
	}
	f, err := Open(server.Client)
	if err != nil || !f.Uses(policyFile) {
		return false, err
	}
	i := slices.IndexFunc(f.scopes, func(in scope) bool { return slices.Contains(f.served(in), server.Name) })
	if i < 0 {
		return false, nil
	}
	for _, v := range f.gateVariables(f.scopes[i], server.Name) {
		if _, isSet := os.LookupEnv(v.name); isSet {
			continue
		}
		text, _ := f.expand(f.scopes[i], v.text)
		if err := os.Setenv(v.name, text); err != nil {
			return false, err
		}
	}
	return true, nil
}
