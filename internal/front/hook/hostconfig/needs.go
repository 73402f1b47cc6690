package hostconfig

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	checkout "github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/text/jsonedit"
)

// needs is what an agent must reach, and what it must not change. Each is a list of words. In a path, $OWN is the
// agent's folder in the user's home, and $PROJECT is the project's root.
type needs struct {
	writable, kept, readOnly, private string
	credentialFiles                   string
	credentialVariables, urlVariables string
	apiHosts, env                     string
}

var hostNeeds = map[string]needs{
	"claude-code": {
		writable: "$OWN/ $CLAUDE_HOME/.claude.json $CACHE/claude-cli-nodejs/",
		// A file named .config.json, even with only {}, replaces .claude.json. A folder of that name is ignored.
		readOnly: "$OWN/settings.json $OWN/settings.local.json $OWN/CLAUDE.md $OWN/hooks/ $OWN/plugins/ $OWN/skills/ " +
			"$OWN/agents/ $OWN/commands/ $OWN/local/ $OWN/remote-settings.json $OWN/.config.json/ $PROJECT/.mcp.json",
		private:             "$OWN/shell-snapshots $OWN/session-env",
		credentialFiles:     "$OWN/.credentials.json",
		credentialVariables: "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_CUSTOM_HEADERS CLAUDE_CODE_OAUTH_TOKEN",
		urlVariables:        "ANTHROPIC_BASE_URL",
		apiHosts:            "api.anthropic.com claude.ai platform.claude.com console.anthropic.com",
		env:                 "DISABLE_AUTOUPDATER=1",
	},
	"codex": {
		// The folder itself is read-only, since a new file of any name there can be a profile. SQLite must make files
		// beside a database, so those of runs have a folder of their own.
		writable: "$OWN/sessions/ $OWN/archived_sessions/ $OWN/log/ $OWN/cache/ $OWN/generated_images/ " +
			"$OWN/thread-writer-locks/ $OWN/tollbar-run/",
		kept: "$OWN/installation_id $OWN/history.jsonl $OWN/session_index.jsonl",
		env:  "CODEX_SQLITE_HOME=$OWN/tollbar-run",
		// It copies plugins and their servers from .tmp, and takes an organisation's settings from that cache.
		readOnly: "$OWN/config.toml $OWN/hooks.json $OWN/.env $OWN/AGENTS.md $OWN/AGENTS.override.md $OWN/rules/ " +
			"$OWN/plugins/ $OWN/packages/ $OWN/hooks/ $OWN/agents/ $OWN/skills/ $OWN/prompts/ $OWN/environments.toml " +
			"$OWN/memories/ $OWN/.tmp/ $OWN/cloud-config-bundle-cache.json",
		private:             "$OWN/shell_snapshots $OWN/tmp",
		credentialFiles:     "$OWN/auth.json",
		credentialVariables: "OPENAI_API_KEY CODEX_API_KEY",
		urlVariables:        "OPENAI_BASE_URL",
		apiHosts:            "api.openai.com auth.openai.com chatgpt.com",
	},
	"copilot": {
		writable: "$OWN/ $CACHE/copilot/",
		readOnly: "$OWN/settings.json $OWN/mcp-config.json $OWN/lsp-config.json $OWN/hooks/ $OWN/installed-plugins/ " +
			"$OWN/permissions-config.json $OWN/pkg/ $OWN/extensions/ $OWN/skills/ $OWN/agents/ " +
			"$PROJECT/.github/copilot/ $PROJECT/.claude/settings.json " +
			"$PROJECT/.claude/settings.local.json",
		credentialFiles: "$OWN/config.json",
		credentialVariables: "COPILOT_GITHUB_TOKEN COPILOT_PROVIDER_API_KEY COPILOT_PROVIDER_BEARER_TOKEN " +
			"COPILOT_PROVIDER_HEADERS",
		urlVariables: "COPILOT_PROVIDER_BASE_URL",
		apiHosts: "api.github.com api.githubcopilot.com api.individual.githubcopilot.com " +
			"api.business.githubcopilot.com api.enterprise.githubcopilot.com",
		env: "COPILOT_AUTO_UPDATE=false",
	},
	"gemini-cli": {
		writable: "$OWN/",
		readOnly: "$OWN/settings.json $OWN/trustedFolders.json $OWN/.env $OWN/GEMINI.md $OWN/extensions/ " +
			"$OWN/commands/ " +
			"$OWN/policies/ $OWN/skills/ $OWN/agents/ $OWN/hooks/ $OWN/bin/ $OWN/tmp/bin/ $OWN/trusted_hooks.json " +
			"$OWN/acknowledgments/ $OWN/policy_integrity.json $OWN/mcp-server-enablement.json",
		private:             "$OWN/cli-browser-profile",
		credentialFiles:     "$OWN/oauth_creds.json $OWN/.env",
		credentialVariables: "GEMINI_API_KEY GOOGLE_API_KEY",
		urlVariables:        "GOOGLE_GEMINI_BASE_URL GOOGLE_VERTEX_BASE_URL",
		apiHosts:            "generativelanguage.googleapis.com cloudcode-pa.googleapis.com oauth2.googleapis.com",
		env:                 "GEMINI_CLI_TRUST_WORKSPACE=true", // in any other folder, it runs no hook at all
	},
	"opencode": {
		// Its database has commands and permissions that it acts on later, so runs have one of their own.
		writable: "$DATA/opencode/log/ $DATA/opencode/storage/ $DATA/opencode/tool-output/ $DATA/opencode/plans/ " +
			"$DATA/opencode/repos/ $DATA/opencode/worktree/ $DATA/opencode/tollbar-run/ $STATE/opencode/ " +
			"$CACHE/opencode/",
		readOnly: "$OWN/ $DATA/opencode/bin/ $CACHE/opencode/bin/ $CACHE/opencode/packages/ " +
			"$PROJECT/.opencode/ $PROJECT/opencode.json $PROJECT/opencode.jsonc",
		private:         "$DATA/opencode/snapshot", // repositories, whose hooks and settings its Git would run
		credentialFiles: "$DATA/opencode/auth.json",
		credentialVariables: "OPENCODE_API_KEY ANTHROPIC_API_KEY OPENAI_API_KEY OPENROUTER_API_KEY " +
			"GOOGLE_GENERATIVE_AI_API_KEY",
		urlVariables: "ANTHROPIC_BASE_URL OPENAI_BASE_URL",
		apiHosts: "opencode.ai models.dev api.anthropic.com api.openai.com openrouter.ai " +
			"generativelanguage.googleapis.com",
		env: "OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DB=$DATA/opencode/tollbar-run/opencode.db",
	},
}

// needs returns a Launch with the agent's folders, credentials and APIs.
func (h *Host) needs() (*Launch, error) {
	folders, err := h.folders()
	if err != nil {
		return nil, err
	}
	paths := func(list string) []string {
		all := strings.Fields(list)
		for i, path := range all {
			all[i] = os.Expand(path, func(name string) string { return folders[name] })
		}
		return all
	}
	n := hostNeeds[h.Name]
	l := &Launch{
		Writable: paths(n.writable), Kept: paths(n.kept), Private: paths(n.private),
		ReadOnly:            slices.Concat(paths(n.readOnly), h.paths(), scriptsIn(folders["OWN"])),
		CredentialFiles:     paths(n.credentialFiles),
		CredentialVariables: strings.Fields(n.credentialVariables), APIHosts: strings.Fields(n.apiHosts),
		Env: paths(n.env),
	}
	for _, name := range strings.Fields(n.urlVariables) {
		l.BaseURLs = append(l.BaseURLs, os.Getenv(name))
	}
	l.addRenewedFiles(h.Name, folders)
	l.addProviders(h.Name, folders["OWN"])
	l.BaseURLs = slices.DeleteFunc(l.BaseURLs, func(url string) bool { return !strings.HasPrefix(url, "http") })
	return l, nil
}

// addRenewedFiles lets an agent write those files in its read-only folder that exist, and in which it renews something.
func (l *Launch) addRenewedFiles(host string, folders map[string]string) {
	var files []string
	switch host {
	case "codex":
		own := folders["OWN"] // models_cache.json is left out, since it holds the model's instructions
		files = []string{own + "/auth.json", own + "/.credentials.json", own + "/version.json"}
	case "opencode":
		files = []string{folders["DATA"] + "/opencode/mcp-auth.json"}
		signIn := folders["DATA"] + "/opencode/auth.json"
		if renewsTokens(signIn) {
			l.TokenFile = signIn
		} else {
			l.ReadOnly = append(l.ReadOnly, signIn)
		}
	}
	for _, file := range files {
		if _, err := os.Stat(file); err == nil {
			l.Kept = append(l.Kept, file)
		}
	}
}

// scriptsIn lists the programs that the user keeps in an agent's folder for its settings to run, such as a status line,
// and Codex's profiles.
func scriptsIn(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder) // there may be no such folder
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		info, err := os.Stat(path)
		switch {
		case err != nil:
		case info.IsDir() && (entry.Name() == "bin" || entry.Name() == "scripts"):
			paths = append(paths, path+"/")
		case !info.IsDir() && (info.Mode()&0o100 != 0 || slices.Contains(scriptEndings, filepath.Ext(path))):
			paths = append(paths, path)
		}
	}
	return paths
}

var scriptEndings = []string{".sh", ".py", ".js", ".mjs", ".ts", ".rb", ".toml"}

// folders returns the values of the names in hostNeeds' paths.
func (h *Host) folders() (map[string]string, error) {
	home, noHome := os.UserHomeDir()
	dir, noDir := os.Getwd()
	user, noUser := h.Path(true)
	own := filepath.Dir(user)
	if h.ownFile { // that is in a folder of hooks or plugins
		own = filepath.Dir(own)
	}
	claudeHome := home // the folder of .claude.json
	if os.Getenv(h.homeVariable) != "" {
		claudeHome = own
	}
	return map[string]string{
		"HOME": home, "PROJECT": checkout.Root(dir), "OWN": own, "CLAUDE_HOME": claudeHome,
		"CACHE": cmp.Or(os.Getenv("XDG_CACHE_HOME"), home+"/.cache"),
		"DATA":  cmp.Or(os.Getenv("XDG_DATA_HOME"), home+"/.local/share"),
		"STATE": cmp.Or(os.Getenv("XDG_STATE_HOME"), home+"/.local/state"),
	}, cmp.Or(noHome, noDir, noUser)
}

// addProviders adds the model APIs in the user's own settings. The agent itself reports a file that cannot be read.
func (l *Launch) addProviders(host, own string) {
	switch host {
	case "claude-code":
		f, _ := jsonedit.Open(own + "/settings.json")
		l.BaseURLs = append(l.BaseURLs, jsonedit.Text(jsonedit.Member(f.Root, "env", "ANTHROPIC_BASE_URL")))
	case "opencode":
		for _, name := range []string{"/opencode.json", "/opencode.jsonc"} {
			f, _ := jsonedit.Open(own + name)
			for _, provider := range jsonedit.Items(jsonedit.Member(f.Root, "provider")) {
				l.BaseURLs = append(l.BaseURLs, jsonedit.Text(jsonedit.Member(provider, "options", "baseURL")))
				key := jsonedit.Text(jsonedit.Member(provider, "options", "apiKey"))
				if variable, is := strings.CutPrefix(key, "{env:"); is {
					l.CredentialVariables = append(l.CredentialVariables, strings.TrimSuffix(variable, "}"))
				}
			}
		}
	case "codex":
		f, err := openTOML(own + "/config.toml")
		if err != nil {
			return
		}
		url, _ := f.values["openai_base_url"].(string)
		l.BaseURLs = append(l.BaseURLs, url)
		providers, _ := f.values["model_providers"].(map[string]any)
		for _, provider := range providers {
			url, _ := valueAt(provider, "base_url").(string)
			l.BaseURLs = append(l.BaseURLs, url)
			if variable, is := valueAt(provider, "env_key").(string); is {
				l.CredentialVariables = append(l.CredentialVariables, variable)
			}
		}
	}
}
