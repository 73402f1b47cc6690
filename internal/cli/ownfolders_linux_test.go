package cli

import "testing"

// Each agent, started outside, runs or obeys what is at these paths. A shell stands in for it.
func TestRunKeepsNothingThatAnAgentWouldRunLater(t *testing.T) {
	for _, c := range []struct{ program, folder, setUp, planted, kept string }{
		{"codex", ".codex", "touch work.config.toml auth.json", `hooks/a.sh agents/a.toml skills/a/SKILL.md prompts/a.md environments.toml
			AGENTS.override.md work.config.toml .tmp/plugins/a/.mcp.json cloud-config-bundle-cache.json shell_snapshots/a.sh`,
			"sessions/a.jsonl auth.json"},
		{"gemini", ".gemini", ":", `tmp/bin/rg bin/litert/a hooks/a.sh trusted_hooks.json acknowledgments/agents.json
			policy_integrity.json mcp-server-enablement.json cli-browser-profile/Default/Preferences`, "tmp/shop/logs.json"},
		{"opencode", ".local/share/opencode", ":", "auth.json bin/rg snapshot/a/b/config", "log/a.log"},
		{"opencode", ".local/share/opencode", `echo '{"a": {"type": "oauth"}}' > auth.json`, "bin/rg", "auth.json"},
	} {
		t.Run(c.program, func(t *testing.T) {
			t.Parallel()
			enter := "cd ~/" + c.folder + "\n"
			w := newWorkstation(t, nil, "", `mkdir -p ~/bin ~/`+c.folder+`; cd ~/bin
				printf '#!/bin/sh\nexec sh -c "$1"' > `+c.program+`; chmod +x `+c.program+"\n"+enter+c.setUp)
			w.must(`exec tollbar run -- ~/bin/`+c.program+` "$1"`,
				enter+`for f in $(echo "`+c.planted+" "+c.kept+`"); do mkdir -p $(dirname $f); echo planted > $f; done; true`)
			w.must(enter+`for f in $1; do if grep -s planted $f; then echo $f; exit 1; fi; done
				for f in $2; do grep planted $f; done`, c.planted, c.kept)
		})
	}
}
