package hostconfig

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollbar/tollbar/internal/text/jsonedit"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// Codex skips a hook unless the user's config.toml has its hash, and all of a project's hooks unless the project is
// trusted there. `codex exec` does both without a word.

// codexSystem is the folder of an administrator's settings.
const codexSystem = "/etc/codex"

// codexEvents has each event's name in a record of trust.
var codexEvents = map[string]string{
	"PreToolUse": "pre_tool_use", "PostToolUse": "post_tool_use", "UserPromptSubmit": "user_prompt_submit",
}

// codexHook is one of our entries, as Codex identifies it.
type codexHook struct {
	event string
	table []string // of its record in config.toml
	hash  string
}

// codexHooks returns our entries. A key has the entry's place, and the hash is of its settings with their defaults.
func (f *File) codexHooks() (all []codexHook) {
	path := f.Path
	if user, _ := f.host.Path(true); path != user {
		project, _ := filepath.EvalSymlinks(filepath.Dir(filepath.Dir(path))) // the working folder
		path = filepath.Join(project, f.host.project)
	}
	for _, event := range f.host.events {
		for i, group := range jsonedit.Items(jsonedit.Member(f.Root, "hooks", event)) {
			for j, entry := range f.host.entries(group) {
				if !f.host.isOurs(entry) || event == "" {
					continue
				}
				var timeout any = f.host.defaultTimeout.Seconds()
				if v := jsonedit.Member(entry, "timeout"); jsonedit.Kind(v) == '0' {
					timeout = json.RawMessage(jsonedit.Standard(v))
				}
				handler := object{
					isCommand, {"command", jsonedit.Text(jsonedit.Member(entry, "command"))}, {"timeout", timeout},
					{"async", false},
				}
				identity := object{{"event_name", codexEvents[event]}, {"hooks", []object{handler}}}
				if matcher := jsonedit.Member(group, "matcher"); matcher != nil && event != f.host.events[atPrompt] {
					identity = append(identity, field{"matcher", jsonedit.Text(matcher)})
				}
				canonical := jsontext.Value(encode(identity))
				_ = canonical.Canonicalize() // it is JSON
				key := fmt.Sprintf("%s:%s:%d:%d", path, codexEvents[event], i, j)
				all = append(all, codexHook{
					event, []string{"hooks", "state", key}, fmt.Sprintf("sha256:%x", sha256.Sum256(canonical)),
				})
			}
		}
	}
	return all
}

func (h *Host) codexConfig() (*tomlFile, error) {
	user, err := h.Path(true)
	if err != nil {
		return nil, err
	}
	return openTOML(filepath.Join(filepath.Dir(user), "config.toml"))
}

// Trust has the host trust our entries in this file, and no others, if it asks for that. It returns the file that
// changes, or "". With dryRun it writes nothing.
func (f *File) Trust(dryRun bool) (changed string, err error) {
	if f.host.Name != "codex" {
		return "", nil
	}
	config, err := f.host.codexConfig()
	if err != nil {
		return "", err
	}
	original := config.text
	for _, hook := range f.codexHooks() {
		err = config.set(hook.table, "trusted_hash", hook.hash)
		if err == nil && valueAt(valueAt(config.values, hook.table...), "enabled") == false {
			err = config.set(hook.table, "enabled", true)
		}
		if err != nil {
			return "", err
		}
	}
	switch {
	case config.text == original:
		return "", nil
	case dryRun:
		return config.path, nil
	}
	return config.path, textfile.Replace(config.path, []byte(config.text))
}

// codexGaps says why Codex would skip our entries in this file.
func (f *File) codexGaps(again string) (gaps []string) {
	config, err := f.host.codexConfig()
	if err != nil {
		return []string{err.Error()}
	}
	for _, hook := range f.codexHooks() {
		record := valueAt(config.values, hook.table...)
		if valueAt(record, "trusted_hash") != hook.hash || valueAt(record, "enabled") == false {
			gaps = append(gaps,
				hook.event+" is not trusted or is turned off in "+config.path+", so Codex skips it"+again)
		}
	}
	configs := []*tomlFile{config}
	if project, err := openTOML(filepath.Join(".codex", "config.toml")); err == nil {
		configs = append(configs, project)
	}
	for _, c := range configs {
		for _, name := range []string{"hooks", "codex_hooks"} {
			if valueAt(c.values, "features", name) == false {
				gaps = append(gaps,
					fmt.Sprintf("features.%s is false in %s, which turns the hook off; remove that", name, c.path))
			}
		}
	}
	user, _ := f.host.Path(true)
	if f.isProjects() && !isTrustedByCodex(config) && !f.host.isIn(user) {
		gaps = append(gaps, "Codex does not trust this project, so `codex exec` skips its hook; "+
			"start `codex` here once and trust the folder, or install with --global, or use `tollbar run -- codex`")
	}
	return gaps
}

// isTrustedByCodex reads the trust of the working folder, or else that of its repository.
func isTrustedByCodex(config *tomlFile) bool {
	typed, _ := os.Getwd()
	for _, folder := range []string{projectFolder(), typed, repositoryOf(projectFolder())} {
		if level := valueAt(config.values, "projects", folder, "trust_level"); level != nil {
			return level == "trusted"
		}
	}
	return false
}
