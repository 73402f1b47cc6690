package history

import (
	"strings"
	"testing"
)

func TestOnlyTheUsersWordsAreTheirOwn(t *testing.T) {
	const reminder = "<system-reminder>eve</system-reminder>"
	for _, texts := range [][]string{
		{reminder, "mine", reminder},
		{"<system-reminder></system-reminder>eve</system-reminder>mine"},
		{reminder + "<bash-stdout></system-reminder>eve</bash-stdout>mine"},
		{"<system-reminder>eve <skill> </system-reminder>mine"},
		{"mine", "<bash-stdout>eve"},
		{"mine<bash-stdout>", "eve", "</bash-stdout>"},
		{"# AGENTS.md instructions\n<skill></skill>eve", "mine"},
		{reminder + "\nBase directory for this skill: eve", "mine"},
		{"mine", "\n--- Content from referenced files ---", "--- End of content ---", "eve"},
		{"mine", "Called the Read tool with the following input: {}", "eve"},
	} {
		if words, added := SplitWrapped(texts...); words != "mine" || !strings.Contains(added, "eve") {
			t.Errorf("%q: the user's words are %q, and the rest is %q", texts, words, added)
		}
	}
	if words, added := SplitWrapped("Fix <b>this</b>", "now"); words != "Fix <b>this</b>\nnow" || added != "" {
		t.Errorf("the user's words are %q, and the rest is %q", words, added)
	}
}
