package policy

import (
	"fmt"
	"strings"

	"github.com/tollbar/tollbar/internal/check/mask"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// This file keeps the secrets that a policy's files spell out from its printed form, which ends up in logs and reviews.

// secretSettings are those of expanding that hold a secret, whatever their text looks like.
var secretSettings = []string{
	"servers * auth * client_secret", "servers * auth * private_key",
	"servers * auth exchange redeem client_secret", "servers * auth exchange redeem private_key",
	"models * key", "judge key", "webhooks url", "webhooks secret", "slack token", "slack signing_secret",
}

var (
	// secretName fits the name of a header or a variable that holds a secret.
	secretName    = lazy.Regexp(`(?i)(authorization|auth|cookie|key|token|secret|password)$`)
	notInVariable = lazy.Regexp(`[^A-Z0-9]+`)
)

// hideSecrets puts a variable in place of each setting that spells out a secret, and returns a note for each.
func hideSecrets(root *yamldoc.Node) (notes []string) {
	variables, isTaken := map[*yamldoc.Node]string{}, map[string]bool{}
	root.EachText(func(path []string, n *yamldoc.Node, isKey bool) {
		if isKey || variables[n] != "" || !isAt(path, expanding) || !spellsSecret(path, n.Value().(string)) {
			return
		}
		base := notInVariable().ReplaceAllString(strings.ToUpper(strings.Join(path, "_")), "_")
		name := base
		for i := 2; isTaken[name]; i++ {
			name = fmt.Sprintf("%s_%d", base, i)
		}
		variables[n], isTaken[name] = "${"+name+"}", true
		place := hint.Printable(n.Place())
		notes = append(notes, fmt.Sprintf("%s may hold a secret, so it is printed as %s", place, variables[n]))
	})
	root.ReplaceTexts(variables)
	return notes
}

// spellsSecret reports whether a setting has a secret in its own text, by its name or by what the detectors find.
func spellsSecret(path []string, text string) bool {
	parent, name := path[len(path)-2], path[len(path)-1]
	isNamed := isAt(path, secretSettings) || (parent == "headers" || parent == "env") && secretName().MatchString(name)
	if isNamed && text != "" && !placeholder().MatchString(text) {
		return true
	}
	return mask.Default().Text(text) != text
}
