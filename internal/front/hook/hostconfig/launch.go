package hostconfig

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/front/hook/hostenv"
	"github.com/tollbar/tollbar/internal/front/hook/relay/client"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// Launch is what `tollbar run` must do for a coding agent, so that its hook is live with no installation.
// Every path is absolute, and need not exist.
type Launch struct {
	// Host is the agent's name, as `tollbar hook` takes it.
	Host string
	// Files are placed read-only at these paths, only inside the confinement. Some are under /etc.
	Files map[string][]byte
	// Env has variables to set, as NAME=VALUE. Unset names those to remove.
	Env, Unset []string

	// Writable lists the agent's own working folders, which end in a slash, and files.
	Writable []string
	// Kept lists the files that it writes in a read-only folder. One that is missing is made empty.
	Kept []string
	// TokenFile, if set, has both tokens that it renews and settings. It must get a copy, kept in step by SyncTokens.
	TokenFile string
	// ReadOnly lists the settings and code that it loads, also those inside Writable. Folders end in a slash.
	ReadOnly []string
	// Private lists folders that must start empty. The agent's other sessions run the scripts there.
	Private []string
	// CredentialFiles and CredentialVariables are what it signs in with.
	CredentialFiles, CredentialVariables []string
	// APIHosts are the hosts of its maker's model API and sign-in.
	APIHosts []string
	// BaseURLs are the other model APIs that the user has set, in variables or in their own settings. A project's
	// settings do not count, since they may be a stranger's.
	BaseURLs []string
}

// Prepare returns what makes the hook live for a command line, or nil if its program is no known agent. It fails if
// the hook would be skipped. Tollbar and socket are the paths, inside the confinement, of this program and the relay.
func Prepare(command []string, tollbar, socket string) (*Launch, error) {
	name := hostOf(command)
	if name == "" {
		return nil, nil
	}
	h, err := Find(name)
	if err != nil {
		return nil, err
	}
	for _, argument := range command[1:] {
		flag, _, _ := strings.Cut(argument, "=")
		if slices.Contains(h.skippingFlags, flag) {
			return nil, fmt.Errorf("with %s, %s may skip its hooks; leave that out", flag, name)
		}
	}
	l, err := h.needs()
	if err != nil {
		return nil, err
	}
	l.Host, l.Files, l.Unset = name, map[string][]byte{}, h.skippingVariables
	l.Env = append(l.Env, hostenv.LaunchedVariable+"="+name)

	// The command sets both variables itself, since a host may filter the environment or add to it from its settings.
	h.guard = "export " + client.Variable + "=" + quote(socket) + " " + hostenv.LaunchedVariable + "=; "
	h.isLaunched = true
	return l, h.placeHook(l, Command{Program: tollbar})
}

// placeHook adds the files that hold the hook. Each is a copy of the real one, with the hook installed.
func (h *Host) placeHook(l *Launch, c Command) error {
	user, err := h.Path(true)
	if err != nil {
		return err
	}
	paths := []string{user}
	switch h.Name {
	case "claude-code":
		// No other setting turns off a managed hook, but an organisation's own managed settings replace this file.
		// Claude Code runs two equal commands once.
		paths = append(paths, "/etc/claude-code/managed-settings.d/tollbar.json")
	case "codex":
		paths = []string{codexSystem + "/hooks.json"} // these need no trust
		err = cmp.Or(requireCodexFeatures(l), skipCodexSandbox(l))
	case "opencode":
		// It does not start unless it finds or can write this file, in each folder of its settings.
		folders, _ := h.folders() // needs has had any error
		for _, folder := range []string{
			folders["OWN"], folders["PROJECT"] + "/.opencode", projectFolder() + "/.opencode",
		} {
			if _, err := os.Stat(folder + "/.gitignore"); err != nil {
				l.Files[folder+"/.gitignore"] = []byte(".gitignore\n")
			}
		}
	}
	if err != nil {
		return err
	}
	for _, path := range paths {
		f, err := h.Open(path)
		if err == nil {
			err = f.Install(c)
		}
		if err != nil {
			return err
		}
		if off := f.Switches(); len(off) > 0 {
			return errors.New(off[0])
		}
		f.Root.Standardize() // a host may ignore a file with comments
		l.Files[path] = []byte(strings.TrimPrefix(string(f.text()), textfile.BOM))
	}
	return nil
}

// requireCodexFeatures keeps hooks on, and has each command run to its end. Otherwise Codex would send the model a
// slow command's early output, and send a running command input, with no event for either.
// It also turns off the background server, which would install itself among Codex's protected programs.
func requireCodexFeatures(l *Launch) error {
	f, err := openTOML(codexSystem + "/requirements.toml")
	if err != nil {
		return err
	}
	if valueAt(f.values, "features", "hooks") == false {
		return fmt.Errorf("%s turns hooks off; ask its administrator to allow them", f.path)
	}
	features := []string{"features"}
	err = cmp.Or(f.set(features, "hooks", true), f.set(features, "unified_exec", false),
		f.set(features, "daemon_auto_start", false))
	l.Files[f.path] = []byte(f.text)
	return err
}

// skipCodexSandbox turns off Codex's own sandbox, which needs namespaces that the confinement does not allow.
// Every command would fail in it.
func skipCodexSandbox(l *Launch) error {
	f, err := openTOML(codexSystem + "/managed_config.toml") // which beats the user's settings
	if err != nil {
		return err
	}
	if f.values["sandbox_mode"] == nil {
		l.Files[f.path] = []byte("sandbox_mode = \"danger-full-access\"\n" + f.text)
	}
	return nil
}

// programs has the names of the agents' programs, and of the npm packages that hold them.
var programs = map[string]string{
	"claude": "claude-code", "@anthropic-ai/claude-code": "claude-code",
	"codex": "codex", "@openai/codex": "codex",
	"copilot": "copilot", "@github/copilot": "copilot",
	"gemini": "gemini-cli", "@google/gemini-cli": "gemini-cli",
	"opencode": "opencode", "opencode-ai": "opencode",
}

// launchers run the program that one of their arguments names.
var launchers = []string{
	"env", "nice", "nohup", "timeout", "stdbuf", "node", "npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx",
}

// hostOf returns the agent that a command line starts, or "".
func hostOf(command []string) string {
	if len(command) > 0 && !slices.Contains(launchers, filepath.Base(command[0])) {
		command = command[:1]
	}
	for _, word := range command {
		if at := strings.LastIndex(word, "@"); at > 0 && !strings.Contains(word[at:], "/") {
			word = word[:at] // a package's version
		}
		target, _ := filepath.EvalSymlinks(word) // only a path has one
		for _, path := range []string{word, target} {
			file := filepath.Base(path)
			if host := cmp.Or(programs[path], programs[strings.TrimSuffix(file, filepath.Ext(file))]); host != "" {
				return host
			}
			for name, host := range programs {
				if strings.Contains(path, "/node_modules/"+name+"/") || strings.Contains(path, "/"+name+"/versions/") {
					return host
				}
			}
		}
	}
	return ""
}
