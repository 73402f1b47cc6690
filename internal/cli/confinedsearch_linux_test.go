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
