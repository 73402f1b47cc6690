package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// This file keeps the secrets that a policy's files spell out from its printed form, which ends up in logs and reviews,
// and from its text in the ledger.

// shortestRepeated is the least length of a secret that is also looked for in the rest of a policy. Masking a shorter
// one, which may be a common word, would give it away.
const shortestRepeated = 12

// secretSettings are those of expanding that hold a secret, whatever their text looks like.
var secretSettings = []string{
	"servers * auth * client_secret", "servers * auth * private_key",
	"servers * auth exchange redeem client_secret", "servers * auth exchange redeem private_key",
	"models * key", "judge key", "webhooks url", "webhooks secret", "slack token", "slack signing_secret",
}

var (
	// secretVar is narrower than secretName, since a var such as `secret` or `key` is data that rules compare.
	secretVar = lazy.Regexp(`(?i)(?:(?:api|access|private|secret|signing|encryption|license)[_-]?keys?|` +
		`(?:^|api_|access_|auth_)tokens|token|passwords?|passwd|passphrase|(?:^|[_-])(?:pass|pwd)|.secret)$`)
	comment       = lazy.Regexp(`(?m)(?:^|[ \t])#.*`)
	notInVariable = lazy.Regexp(`[^A-Z0-9]+`)
)

// hideSecrets puts a variable in place of each setting that spells out a secret, and returns a note for each.
func hideSecrets(root *yamldoc.Node) (notes []string) {
	variables, isTaken := map[*yamldoc.Node]string{}, map[string]bool{}
	root.EachScalar(func(path []string, n *yamldoc.Node, text, before string) {
		if variables[n] != "" || !spellsSecret(path, n, text, before) {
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

// spellsSecret reports whether a scalar is a connection's setting or a var that has a secret in its own text.
func spellsSecret(path []string, n *yamldoc.Node, text, before string) bool {
	if len(path) > 1 && path[0] == "vars" && n.IsText() { // a variable cannot stand for a number
		_, secrets := findSecrets(path, text, before).masked()
		return secrets != nil
	}
	if !isAt(path, expanding) {
		return false
	}
	masked, _ := findSecrets(path, text, before).masked()
	return masked != text
}

// spellsVarSecret reports whether a text at a path in a var is a secret, which no decision may then show. It makes
// only the cheap tests of findSecrets, since every load runs it.
func spellsVarSecret(v yamldoc.Field, path []string, n *yamldoc.Node) bool {
	if !n.IsText() || isPreset(n.File()) {
		return false
	}
	text := n.Value().(string)
	isNamedSecret := secretVar().MatchString(v.Name) || slices.ContainsFunc(path, secretVar().MatchString) ||
		v.Name == "secret" && v.Value.IsText()
	return text != "" && (isNamedSecret || strings.Contains(text, "@") && urlPassword().MatchString(text))
}

// findSecrets marks the secrets in a scalar, by where it stands and how it looks. Before is the word before it in a
// command.
func findSecrets(path []string, text, before string) *secretText {
	s := newSecretText(text)
	s.markGroups(urlPassword())
	if len(path) < 2 {
		return s
	}
	name, isSetting := path[len(path)-1], isAt(path, expanding)
	isSecretFlag := strings.HasPrefix(before, "-") && secretName().MatchString(before) && !strings.HasPrefix(text, "-")
	switch {
	case isAt(path, secretSettings), isSetting && isSecretFlag,
		isHeaderOrEnv(path) && secretName().MatchString(name),
		path[0] == "vars" && slices.ContainsFunc(path[1:], secretVar().MatchString):
		s.markGroups(wholeText())
	case isHeaderOrEnv(path):
		s.markRandomWords(0, len(text))
	}
	if isSetting || path[0] == "vars" && strings.Contains(text, "://") {
		s.markGroups(assignment())
	}
	if isSetting && !slices.Contains(path, "auth") { // an issuer's URL has its tenant's id
		s.eachGroup(urlTail(), s.markRandomWords)
	}
	return s
}

func isHeaderOrEnv(path []string) bool {
	return isAt(path, expanding) && slices.Contains([]string{"headers", "env"}, path[len(path)-2])
}

// maskFiles takes the secrets out of a policy's files. It returns a function that does so for a text made from them.
func maskFiles(files []TextFile) (hide func(string) string) {
	var replacements []string
	for i, f := range files {
		if i > 0 && isPreset(f.Name) {
			continue
		}
		text, secrets := maskFile(f)
		files[i].Text = text
		for _, secret := range secrets {
			if len(secret) >= shortestRepeated && !strings.Contains(secret, "\n") {
				replacements = append(replacements, secret, redacted)
			}
		}
	}
	repeats := strings.NewReplacer(replacements...)
	for i, f := range files {
		if !isPreset(f.Name) {
			files[i].Text = repeats.Replace(f.Text)
		}
	}
	return func(text string) string {
		text, _ = findSecrets(nil, repeats.Replace(text), "").masked()
		return text
	}
}

// maskFile returns a file's text without its secrets, and those that it is sure of. What the ledger has cannot be
// taken back, so the text of every header and every variable under `env` goes too, whatever its name.
func maskFile(f TextFile) (text string, secrets []string) {
	doc := yamldoc.Parse(f.Name, []byte(f.Text)) // loading has changed the first tree
	// As a list, this var has the paths that the coding preset guards.
	bareSecret := doc.Root.Get("vars").Get("secret")
	masked := map[*yamldoc.Node]string{}
	doc.Root.EachScalar(func(path []string, n *yamldoc.Node, written, before string) {
		text := cmp.Or(masked[n], written) // an alias puts one value in several places
		s := findSecrets(path, text, before)
		clean, found := s.masked()
		secrets = append(secrets, found...)
		if isHeaderOrEnv(path) || n == bareSecret {
			s.markGroups(wholeText())
			clean, _ = s.masked()
		}
		if clean != text {
			masked[n] = clean
		}
	})
	text, err := doc.Respell(masked)
	if err != nil {
		return "# This file is withheld, since its secrets could not be taken out.\n", secrets
	}
	return comment().ReplaceAllStringFunc(text, maskComment), secrets
}

// maskComment masks what would be a secret if the comment were a setting, as it may once have been.
func maskComment(text string) string {
	s := newSecretText(text)
	s.markGroups(urlPassword())
	s.markGroups(assignment())
	s.markRandomWords(0, len(text))
	text, _ = s.masked()
	return text
}
