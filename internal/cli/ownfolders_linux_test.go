package cli

import (
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// Each agent, started outside, runs or obeys what is at these paths. A shell stands in for it.
func TestRunKeepsNothingThatAnAgentWouldRunLater(t *testing.T) {
	for _, c := range []struct{ program, folder, setUp, planted, kept string }{
		{"codex", ".codex", "touch work.config.toml auth.json", `hooks/a.sh agents/a.toml skills/a/SKILL.md prompts/a.md environments.toml
			AGENTS.override.md work.config.toml .tmp/plugins/a/.mcp.json cloud-config-bundle-cache.json shell_snapshots/a.sh`,
			"sessions/a.jsonl auth.json"},
		{"gemini", ".gemini", ":", `tmp/bin/rg bin/litert/a hooks/a.sh trusted_hooks.json acknowledgments/agents.json
			policy_integrity.json mcp-server-enablement.json cli-browser-profile/Default/Preferences`, "tmp/shop/logs.json"},
		{"opencode", ".local/share/opencode", ":", "auth.json bin/rg snapshot/a/b/config", "log/a.log"},
		{"opencode", ".local/share/opencode", `echo '{"a": {"type": "oauth"}}' > auth.json`, "bin/rg auth.json", "log/a.log"},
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

func TestRunKeepsOnlyTheRenewedTokensOfOpenCode(t *testing.T) {
	t.Parallel()
	const file = "~/.local/share/opencode/auth.json"
	entry := func(token, expires, more string) string {
		return `echo '{"a": {"type": "oauth", "access": "a", "refresh": "` + token + `", "expires": ` + expires + more +
			`}}' > ` + file + "\n"
	}
	w := newWorkstation(t, nil, "", `mkdir -p ~/bin ~/.local/share/opencode
		printf '#!/bin/sh\nexec sh -ec "$1"' > ~/bin/opencode; chmod +x ~/bin/opencode
		`+entry("first", "1", ""))
	inside := w.shell(`exec tollbar run -- ~/bin/opencode "$1"`,
		"touch started; timeout 60 sh -c 'until grep -q second "+file+"; do sleep 0.05; done'\n"+
			entry("third", "1800000000000", `, "enterpriseUrl": "planted"}, "planted": {"type": "wellknown"`))
	testkit.Check(t, inside.Start())
	w.await("test -e started")
	w.must(entry("second", "2", ""))
	testkit.Check(t, inside.Wait())
	kept := w.must("cat " + file)
	testkit.Contains(t, kept, `"refresh": "third"`)
	testkit.Contains(t, kept, `"expires": 1800000000000`)
	if strings.Contains(kept, "planted") {
		t.Error("the file has", kept)
	}
}

func TestRunLeavesOpenCodesSignInWhole(t *testing.T) {
	t.Parallel()
	const signIn = `{"a": {"type": "oauth", "access": "a", "refresh": "r", "expires": 1}}`
	for name, script := range map[string]string{
		"nested": `{ printf '{"a":'; head -c 16000000 /dev/zero | tr '\0' '['; } > dotfiles/auth.json`,
		"huge": `printf '{"a": {"access": "%s", "refresh": "r", "expires": 2}}' \
			$(head -c 100000 /dev/zero | tr '\0' '<') > dotfiles/auth.json`,
		"named otherwise": `! grep -rs oauth /tmp/.tollbar`,
		"moved":           `if mv dotfiles old; then mkdir dotfiles; echo planted > dotfiles/auth.json; fi`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkstation(t, nil, "", `mkdir -p ~/bin ~/.local/share/opencode dotfiles
				printf '#!/bin/sh\nexec sh -ec "$1"' > ~/bin/opencode; chmod +x ~/bin/opencode
				printf '`+signIn+`' > dotfiles/auth.json; ln -s $PWD/dotfiles/auth.json ~/.local/share/opencode`)
			w.must(`exec tollbar run -- ~/bin/opencode "$1"`, script)
			if kept := w.must("cat ~/.local/share/opencode/auth.json"); kept != signIn {
				t.Errorf("the file has %.100s", kept)
			}
		})
	}
}
