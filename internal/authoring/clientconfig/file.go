// Package clientconfig moves the servers in an MCP client's settings behind a gate, and back.
//
// One entry for the gate takes the place of all the servers, so that they share a session: what one of them returned
// counts when another is called. The policy says how each server starts. Whatever could be a secret stays in the
// settings, as a variable of the gate's entry, and the policy gives that variable to one server.
package clientconfig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/tollbar/tollbar/internal/text/jsonedit"
)

// sections lists where the clients keep their servers.
var sections = [][]string{
	{"mcpServers"},                 // Claude Desktop, Claude Code and Cursor
	{"servers"},                    // VS Code's mcp.json
	{"mcp", "servers"},             // VS Code's settings.json
	{"mcp.servers"},                // the same, as one key
	{"settings", "mcp", "servers"}, // a .code-workspace file
}

// File is a client's settings, with edits that are not yet saved.
type File struct {
	*jsonedit.File
	scopes []scope // the file's own come before those of projects
	moves  []move
}

// scope is one set of servers, which gets one gate.
type scope struct {
	path     []string // of keys
	project  string   // the folder that the servers are for, or "" if they are the user's everywhere
	disabled []string // the names that are turned off outside their entries
}

// isLocal reports whether the scope is one project's part of Claude Code's user file. Such a project also gets the
// user's servers, but for those that it turns off or has its own of.
func (s scope) isLocal() bool { return s.path[0] == "projects" }

// Open reads a client's settings, and what an earlier run has noted beside them.
func Open(path string) (*File, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	settings, err := jsonedit.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w\nit is unchanged; mend it, and run this again", err)
	}
	if settings.Original == nil {
		return nil, fmt.Errorf("there is no %s; give --client the settings file of your MCP client", path)
	}
	f := &File{File: settings}
	f.findScopes()
	for _, s := range f.scopes {
		if kind := jsonedit.Kind(f.section(s)); kind != '{' && kind != 'n' {
			return nil, fmt.Errorf("in %s, %q is not an object of servers by name; mend that first",
				path, s.path[len(s.path)-1])
		}
	}
	return f, f.readMoves()
}

func (f *File) findScopes() {
	project := f.project()
	for _, path := range sections {
		if jsonedit.Member(f.Root, path...) != nil {
			f.scopes = append(f.scopes, scope{path, project, f.disabledElsewhere()})
		}
	}
	for _, member := range jsonedit.Members(jsonedit.Member(f.Root, "projects")) {
		folder := jsonedit.Text(&member.Name)
		disabled := texts(jsonedit.Member(&member.Value, "disabledMcpServers"))
		f.scopes = append(f.scopes, scope{[]string{"projects", folder, "mcpServers"}, folder, disabled})
	}
}

// project returns the folder that the whole file is for, or "" for a file of the user's.
func (f *File) project() string {
	dir := filepath.Dir(f.Path)
	home, _ := os.UserHomeDir() // with none, no file is in it
	switch {
	case filepath.Base(f.Path) == ".mcp.json", filepath.Ext(f.Path) == ".code-workspace":
		return dir
	case filepath.Base(dir) == ".vscode", filepath.Base(dir) == ".cursor" && filepath.Dir(dir) != home:
		return filepath.Dir(dir)
	}
	return ""
}

// startsInProjects reports whether the client starts the user's servers in whichever project is open.
func (f *File) startsInProjects() bool {
	dir := filepath.Dir(f.Path)
	isProfile := filepath.Base(dir) == "User" || filepath.Base(filepath.Dir(dir)) == "profiles"
	isClaudeCode := filepath.Base(f.Path) == ".claude.json" || jsonedit.Member(f.Root, "projects") != nil
	return isProfile || isClaudeCode || filepath.Base(dir) == ".cursor"
}

// disabledElsewhere returns the servers of a .mcp.json that Claude Code's other files turn off.
func (f *File) disabledElsewhere() (names []string) {
	dir := filepath.Dir(f.Path)
	if filepath.Base(f.Path) != ".mcp.json" {
		return nil
	}
	read := func(path string, keys ...string) {
		other, err := jsonedit.Open(path)
		if err != nil {
			return // nor can the client read it
		}
		for _, list := range []string{"disabledMcpjsonServers", "disabledMcpServers"} {
			names = append(names, texts(jsonedit.Member(jsonedit.Member(other.Root, keys...), list))...)
		}
	}
	read(filepath.Join(dir, ".claude", "settings.json"))
	read(filepath.Join(dir, ".claude", "settings.local.json"))
	if home, err := os.UserHomeDir(); err == nil {
		read(filepath.Join(home, ".claude", "settings.json"))
		read(filepath.Join(home, ".claude.json"), "projects", filepath.ToSlash(dir))
	}
	return names
}

// section returns a scope's servers as they stand. An edit of an object moves its members, so none is kept.
func (f *File) section(s scope) *hujson.Value { return jsonedit.Member(f.Root, s.path...) }

// Servers returns the servers that are not behind the file's gate, those that must stay as they are too.
func (f *File) Servers() (all []*Server, err error) {
	for _, s := range f.scopes {
		for _, member := range jsonedit.Members(f.section(s)) {
			if !isGate(&member.Value) {
				all = append(all, f.readServer(s, jsonedit.Text(&member.Name), &member.Value))
			}
		}
	}
	if all == nil && !slices.ContainsFunc(f.scopes, f.hasGate) {
		return nil, errors.New(f.Path + ` has no MCP server under "mcpServers", "servers" or "mcp"; ` +
			`add yours to the client first`)
	}
	return all, nil
}

func texts(list *hujson.Value) (all []string) {
	for _, item := range jsonedit.Items(list) {
		all = append(all, scalar(item))
	}
	return all
}

// scalar returns a string, a number or a boolean as the text that a program would be given.
func scalar(v *hujson.Value) string {
	switch jsonedit.Kind(v) {
	case '0', 't', 'f':
		return string(jsonedit.Standard(v))
	}
	return jsonedit.Text(v)
}
