package cli

import (
	"strings"
	"testing"
)

func TestRunTellsASearchNothingOfAHiddenFile(t *testing.T) {
	t.Parallel()
	w := newWorkstation(t, nil, "", "mkdir ~/project/api; echo STRIPE_TOKEN=hunter2 > ~/project/api/.env")
	isDenied := func(how, command string) bool {
		return strings.Contains(w.must(how, `printf '{"hook_event_name": "PreToolUse", "session_id": "%s", "cwd": "%s",
			"tool_name": "Bash", "tool_input": {"command": "`+command+`"}}' $$ $PWD | tollbar hook claude-code`), "deny")
	}
	for _, pattern := range []string{"=hunter", "=huntex"} {
		if isDenied(confined, "grep -r "+pattern+" api") || !isDenied(confined, "git grep --untracked "+pattern+" api") {
			t.Errorf("the verdict on %s depends on the file", pattern)
		}
	}
	w.must(confined, "! grep -r =hunter api")
	if !isDenied(unconfined, "grep -r =hunter api") {
		t.Error("a search that can read the file is allowed")
	}
}

// The gate is outside, where a link that the agent makes leads to files that the agent cannot read.
func TestRunTellsASearchNothingOfWhatOnlyTheGateSees(t *testing.T) {
	t.Parallel()
	w := newWorkstation(t, nil, "", "mkdir api; echo TOKEN=hunter2 > ~/../outside")
	w.env = append(w.env, "STRIPE_TOKEN=hunter2")
	for _, target := range []string{"$HOME/../outside", "/proc/self/environ"} {
		answers := w.must(confined, `ln -sf `+target+` api/.env; for guess in =hunter =huntex; do
			printf '{"hook_event_name": "PreToolUse", "session_id": "%s", "cwd": "%s", "tool_name": "Bash",
				"tool_input": {"command": "grep -r %s api"}}' $$$guess $PWD $guess | tollbar hook claude-code
			done; rm api/.env`)
		if strings.Count(answers, `"deny"`) == 1 {
			t.Errorf("the verdict depends on %s: %s", target, answers)
		}
	}
}
