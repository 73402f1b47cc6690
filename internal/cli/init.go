package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/authoring/starter"
	"github.com/tollbar/tollbar/internal/policy/schemas"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/store"
)

func (a *app) initCommand() *cobra.Command {
	var preset string
	cmd := &cobra.Command{
		Use:   "init [flags] [-- SERVER...]",
		Short: "Write a starter policy, its pinned definitions and its tests",
		Long: `Write a starter policy, its pinned definitions and its tests. In that policy, tools that only
read are allowed. A tool that changes something asks a person when its target did not come from
the user or from a record. See docs/origins.md.

The tools come from SERVER, --url or --definitions. With none of those, init writes an example.
If the policy already exists, init adds the tools that it lacks, and changes nothing else.

With --client, init moves all the servers in the settings of Claude Desktop, Claude Code, Cursor
or VS Code behind one gate. It makes a backup and asks first, so without a terminal it needs
--yes. It exits 1 if a server that is in use stays outside the gate. See docs/clients.md.

With --preset, init writes a ready-made policy, which needs no server.`,
		Example: `  tollbar init --client ~/.cursor/mcp.json
  tollbar init -- npx -y @modelcontextprotocol/server-filesystem ./files
  tollbar init --preset coding`,
		RunE: func(cmd *cobra.Command, server []string) error { return a.init(cmd.Context(), preset, server) },
	}
	cmd.Flags().StringVar(&preset, "preset", "",
		"write the ready-made policy `NAME`: "+strings.Join(starter.Presets(), ", "))
	return a.withUserFlag(a.withClientFlags(a.withServerFlags(cmd)))
}

// codingPreset is the preset that guards a host's own tools, where the others guard a server's.
const codingPreset = "coding"

type newFile struct {
	path, purpose string
	text          []byte
}

func (a *app) init(ctx context.Context, preset string, server []string) error {
	hasServer := len(server) > 0 || a.serverURL != ""
	hasTools := hasServer || a.settings.Policy.Definitions != ""
	if err := starter.CheckPreset(preset); err != nil && preset != "" {
		return err
	}
	if preset == codingPreset && hasTools {
		return errors.New("the coding preset guards an agent's own tools through its hooks, " +
			"so it takes no server and no definitions")
	}
	dir, base := filepath.Split(a.policyFile)
	absolute, err := filepath.Abs(a.policyFile)
	if err != nil {
		return err
	}
	s := newStarter(absolute)
	if _, err := os.Lstat(a.policyFile); err == nil && preset != "" {
		return fmt.Errorf("%s exists, and init overwrites nothing; use --policy for another file", a.policyFile)
	} else if err == nil {
		return a.extend(ctx, s, server)
	}
	state, err := store.Locate(a.settings.Gate.State, s.Name)
	if err != nil {
		return err
	}
	a.settings.Gate.State = state // for a sign-in, which comes before the policy that names the state
	var files []newFile
	if preset == "" || hasTools {
		if files, err = a.findTools(ctx, &s, filepath.Dir(absolute), server); err != nil {
			return err
		}
	}
	write := s.Write
	if preset != "" {
		write = func() ([]byte, []byte, error) { return s.WritePreset(preset, filepath.Dir(absolute), server) }
	}
	policyText, tests, err := write()
	if err != nil {
		return err
	}
	files = append([]newFile{{base, "the policy", policyText}, {testFileOf(base), "its tests", tests}}, files...)
	if _, err := os.Lstat(filepath.Join(dir, s.Schema)); err != nil {
		files = append(files, newFile{s.Schema, "completion in your editor", schemas.Policy})
	}
	if err := a.create(dir, files, 0o644); err != nil {
		return err
	}
	if preset != "" && hasTools {
		if err := a.noteHidden(s.Tools); err != nil {
			return err
		}
	}
	if hasServer {
		return a.printSnippet(absolute, state, server)
	}
	a.printf("")
	switch preset {
	case "":
		a.printf("Next, edit the policy and run `tollbar test`.")
	case codingPreset:
		a.printf("Next, read the policy, run `tollbar test`, and then `tollbar hook install HOST`.")
		a.printf("On Linux, `tollbar run -- claude` needs no installing, and also confines the agent to the project.")
	default:
		a.printf("Next, read the policy, run `tollbar test`, and start the server with `tollbar mcp -- SERVER...`.")
	}
	return nil
}

// newStarter names a policy and the files beside it, by the policy's full path.
func newStarter(policyFile string) starter.Starter {
	dir, base := filepath.Dir(policyFile), filepath.Base(policyFile)
	s := starter.Starter{
		Name: starter.UniqueName(dir), Policy: base, Definitions: "tools.json", Schema: "tollbar.schema.json",
	}
	if base != defaultPolicy {
		s.Definitions = strings.TrimSuffix(base, filepath.Ext(base)) + ".tools.json"
	}
	return s
}

func testFileOf(policyFile string) string {
	return strings.TrimSuffix(policyFile, filepath.Ext(policyFile)) + ".test.yaml"
}

// noteHidden names the tools that a preset does not know, which would otherwise just go missing.
func (a *app) noteHidden(tools tooldef.Set) error {
	p, err := a.loadPolicy()
	if err != nil {
		return err
	}
	if hidden := slices.DeleteFunc(tools.Names(), p.Lists); len(hidden) > 0 {
		a.warnf("note: the preset does not list these tools, so they are hidden and refused: %s",
			strings.Join(hidden, ", "))
	}
	return nil
}

// findTools fills in the starter's tools, and returns the file that pins them if that is new.
func (a *app) findTools(
	ctx context.Context, s *starter.Starter, dir string, server []string,
) (files []newFile, err error) {
	given := a.settings.Policy.Definitions
	if given != "" {
		if s.Definitions, err = starter.PathFrom(dir, given); err != nil {
			return nil, err
		}
	}
	servers, err := a.servers(nil, server)
	switch {
	case err != nil:
	case servers != nil:
		s.Tools, err = a.listServers(ctx, servers, true)
	case given != "":
		s.Tools, err = tooldef.ReadFile(given)
	default:
		s.Tools, err = starter.ExampleTools()
	}
	if err == nil && len(s.Tools) == 0 {
		err = errors.New("there are no tools to write a policy for")
	}
	if err != nil || given != "" && servers == nil {
		return nil, err
	}
	text, err := s.Tools.JSON()
	return []newFile{{s.Definitions, count(len(s.Tools), "tool") + ", pinned", text}}, err
}

// create writes all of the files, or none.
func (a *app) create(dir string, files []newFile, mode os.FileMode) (err error) {
	var made []string
	defer func() {
		for _, path := range made {
			if err != nil {
				_ = os.Remove(path) // err has the cause
			}
		}
	}()
	var table [][]string
	for _, file := range files {
		path := filepath.Join(dir, file.path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return fmt.Errorf("%w; init overwrites nothing, so move that file or use another folder", err)
		}
		made = append(made, path)
		_, err = f.Write(file.text)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		table = append(table, []string{"wrote " + path, file.purpose})
	}
	return a.printTable(table)
}

// entryFlags returns the flags with which a client's entry finds this policy, state and keys. A client may start it in
// another folder and with another environment.
func (a *app) entryFlags(policyFile, state string) (flags []string, err error) {
	flags = []string{"--policy", policyFile, "--state", state}
	keyDir := a.settings.Gate.KeyDir
	switch {
	case keyDir != "":
		keyDir, err = filepath.Abs(keyDir)
	case store.IsPostgres(state):
		keyDir, err = store.KeyDir(state)
	default:
		return flags, nil
	}
	return append(flags, "--key-dir", keyDir), err
}

// printSnippet prints the entry for an MCP client's settings. Every path in it is absolute, since a client starts its
// servers in a folder of its own.
func (a *app) printSnippet(policyFile, state string, server []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	flags, err := a.entryFlags(policyFile, state)
	if err != nil {
		return err
	}
	args := slices.Concat([]string{"mcp"}, flags, []string{"--"})
	if a.serverURL != "" {
		args = append(args[:len(args)-1], "--url", a.serverURL)
		for _, header := range a.serverHeaders {
			args = append(args, "--header", header)
		}
	}
	for i, arg := range server {
		if _, err := os.Stat(arg); err == nil && looksLikePath(server, i) {
			if arg, err = filepath.Abs(arg); err != nil {
				return err
			}
		} else if err == nil && i > 0 {
			a.warnf("note: a client will not start the server in this folder; "+
				"if it needs %s from here, give its full path", arg)
		}
		args = append(args, arg)
	}
	type entry struct {
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}
	a.printf("")
	a.printf("Put this in your MCP client's settings, in place of the server's own entry:")
	a.printf("")
	snippet := json.NewEncoder(a.stdout)
	snippet.SetIndent("", "  ")
	snippet.SetEscapeHTML(false)
	if err := snippet.Encode(map[string]any{"mcpServers": map[string]entry{"guarded": {self, args}}}); err != nil {
		return err
	}
	a.printf("")
	a.printf("Then read the policy and run `tollbar test`. To see the calls that wait for you, run this here:")
	a.printf("  tollbar approvals list --state %q", state)
	return nil
}

// looksLikePath reports whether a command's word is a path, as `./files`, `server.py` and a last `files` are. The name
// in `python -m name` is not.
func looksLikePath(command []string, i int) bool {
	if strings.ContainsAny(command[i], `/\`) {
		return true
	}
	return i > 0 && command[i-1] != "-m" && (strings.Contains(command[i], ".") || i == len(command)-1)
}
