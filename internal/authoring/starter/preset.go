package starter

import (
	"embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/policy/presets"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

//go:embed presets
var presetTemplates embed.FS

// Presets returns the names of the ready-made policies.
func Presets() []string { return presets.Names() }

// CheckPreset fails for a name that is no preset's.
func CheckPreset(name string) error {
	_, err := presets.Text(name)
	return err
}

// WritePreset returns the text of a ready-made policy that will stand in dir, and of its tests. It needs no tools.
// The policy is for the folders in the server's command, or else for the working folder.
func (s Starter) WritePreset(name, dir string, server []string) (policy, tests []byte, err error) {
	project, err := folderFrom(dir, ".")
	if err != nil {
		return nil, nil, err
	}
	data := struct {
		Starter
		Preset  string
		Folders []string
		SQL     sqlTool
	}{Starter: s, Preset: name, SQL: findSQLTool(s.Tools)}
	for i, arg := range server {
		if info, err := os.Stat(arg); err != nil || !info.IsDir() || i == 0 {
			continue
		}
		if !filepath.IsAbs(arg) {
			if arg, err = folderFrom(dir, arg); err != nil {
				return nil, nil, err
			}
		}
		data.Folders = append(data.Folders, quoted(arg))
	}
	if data.Folders == nil {
		data.Folders = []string{quoted(project)}
	}
	return render(presetTemplates, "presets/policy.tmpl", "presets/"+name+".test.yaml", data)
}

// folderFrom spells a folder as a policy in dir would for within(). It resolves links first, since that takes each ..
// from where a link leads.
func folderFrom(dir, folder string) (string, error) {
	here, errHere := os.Getwd()
	dir, errDir := realpath.Resolve(dir, here)
	folder, errFolder := realpath.Resolve(folder, here)
	if err := errors.Join(errHere, errDir, errFolder); err != nil {
		return "", err
	}
	return PathFrom(dir, folder)
}

// PathFrom spells a path as a policy in dir would.
func PathFrom(dir, path string) (string, error) {
	path, err := filepath.Abs(path)
	if relative, err := filepath.Rel(dir, path); err == nil {
		path = filepath.ToSlash(relative)
	}
	return path, err
}

// quoted writes a text as a policy's value, in which nothing is to be expanded.
func quoted(text string) string {
	return string(strictjson.Encode(strings.ReplaceAll(text, "${", "$${")))
}

// sqlTool is the tool that runs SQL. Servers differ in its name and in its argument's.
type sqlTool struct {
	Name     string
	Argument string
	required map[string]any
}

func findSQLTool(tools tooldef.Set) sqlTool {
	names := []string{"execute_sql", "query"}
	for _, name := range names {
		if tools[name] == nil {
			continue
		}
		t := sqlTool{Name: name, Argument: "sql"}
		input, _ := tools[name].Input().(map[string]any)
		if properties, _ := input["properties"].(map[string]any); properties["sql"] == nil &&
			properties["query"] != nil {
			t.Argument = "query"
		}
		t.required, _ = sample(input, 0).(map[string]any)
		return t
	}
	return sqlTool{Name: names[0], Argument: "sql"}
}

// Call returns a test's step that runs a statement, but for its `expect`.
func (t sqlTool) Call(statement string) string {
	arguments := map[string]any{}
	maps.Copy(arguments, t.required)
	arguments[t.Argument] = statement
	return fmt.Sprintf("call: %s\n        arguments: %s", t.Name, strictjson.Encode(arguments))
}
