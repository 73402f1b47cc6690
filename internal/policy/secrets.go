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
	// secretVar is narrower than secretName, since a var such as `key` or `code` is data that rules compare.
	secretVar = lazy.Regexp(`(?i)(?:(?:api|access|private|secret|signing|encryption|license)[_-]?keys?|` +
		`(?:^|api_|access_|auth_)tokens|token|passwords?|passwd|passphrase|passcode|secret|^secrets|credentials?|` +
		`(?:^|[_-])(?:pass|pwd?|pin(?:[_-]?(?:code|number))?|t?otp|cvv)|(?-i:[a-z](?:Pass|Pwd|Pin|PIN)(?:Code)?))` +
		`(?:[_-]?\d+)?$`)
	// tokenCount fits a var that is about a model's tokens.
	tokenCount    = lazy.Regexp(`(?i)(?:^|_)(?:max|per)_token$`)
	comment       = lazy.Regexp(`(?m)(?:^|[ \t])#.*`)
	notInVariable = lazy.Regexp(`[^A-Z0-9]+`)
)

// hideSecrets puts a variable in place of each setting that spells out a secret, and returns a note for each.
func hideSecrets(root *yamldoc.Node) (notes []string) {
	variables, isTaken := map[*yamldoc.Node]string{}, map[string]bool{}
	root.EachScalar(func(path []string, n *yamldoc.Node, text, before string) {
		if variables[n] != "" || !spellsSecret(root, path, text, before) {
			return
		}
		base := notInVariable().ReplaceAllString(strings.ToUpper(strings.Join(path, "_")), "_")
		name := base
		for i := 2; isTaken[name]; i++ {
			name = fmt.Sprintf("%s_%d", base, i)
		}
		variables[n], isTaken[name] = "${"+name+"}", true
		note := fmt.Sprintf("%s may hold a secret, so it is printed as %s", hint.Printable(n.Place()), variables[n])
		if isInVar(path) && !n.IsText() {
			note += ", which is text; have the rules read it with double()"
		}
		notes = append(notes, note)
	})
	root.ReplaceTexts(variables)
	return notes
}

// spellsSecret reports whether a scalar is a connection's setting or a var that has a secret in its own text.
func spellsSecret(root *yamldoc.Node, path []string, text, before string) bool {
	if isInVar(path) {
		return findVarSecrets(root.Get("vars"), path[1:], text).hasMarks()
	}
	if !isAt(path, expanding) {
		return false
	}
	masked, _ := findSecrets(root, path, text, before).masked()
	return masked != text
}

func isInVar(path []string) bool { return len(path) > 1 && path[0] == "vars" }

// findVarSecrets marks the secrets in a scalar at a path under `vars`. Decisions, the printed policy and the ledger all
// go by it. Every load runs it, so it uses a costly pattern only on a text that could match.
func findVarSecrets(vars *yamldoc.Node, path []string, text string) *secretText {
	s := newSecretText(text)
	isBool := strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
	// As lists, these have the paths that the coding preset guards.
	isPaths := (path[0] == "secret" || path[0] == "credentials") && vars.Get(path[0]).IsList()
	if !isBool && !isPaths && slices.ContainsFunc(path, isSecretVarName) {
		s.markGroups(wholeText())
	}
	if strings.Contains(text, "@") {
		s.markGroups(urlPassword())
	}
	if strings.Contains(text, "://") {
		s.markGroups(assignment())
	}
	return s
}

func isSecretVarName(name string) bool {
	return secretVar().MatchString(name) && !tokenCount().MatchString(name)
}

// findSecrets marks the secrets in a scalar, by where it stands and how it looks. Before is the word before it in a
// command.
func findSecrets(root *yamldoc.Node, path []string, text, before string) *secretText {
	if isInVar(path) {
		return findVarSecrets(root.Get("vars"), path[1:], text)
	}
	s := newSecretText(text)
	s.markGroups(urlPassword())
	if !isAt(path, expanding) {
		return s
	}
	name := path[len(path)-1]
	switch {
	case isAt(path, secretSettings), isSecretArgument(before, text),
		isHeaderOrEnv(path) && secretName().MatchString(name):
		s.markGroups(wholeText())
	case isHeaderOrEnv(path):
		s.markRandomWords(0, len(text))
	case name == "command", name == "hook":
		s.markShortFlags()
	}
	s.markGroups(assignment())
	if !slices.Contains(path, "auth") { // an issuer's URL has its tenant's id
		s.eachGroup(urlTail(), s.markRandomWords)
	}
	return s
}

// isSecretArgument reports whether a command's word may be a secret, by the word before it.
func isSecretArgument(flag, word string) bool {
	switch {
	case !strings.HasPrefix(flag, "-"), strings.HasPrefix(word, "-"):
		return false
	case secretName().MatchString(flag):
		return true
	}
	isLogin := (flag == "-u" || flag == "--user") && strings.Contains(word, ":")
	return (isLogin || shortFlag().MatchString(flag)) && !plainArgument().MatchString(word)
}

func isHeaderOrEnv(path []string) bool {
	return isAt(path, expanding) && slices.Contains([]string{"headers", "env"}, path[len(path)-2])
}

// Masked returns the text of a policy's file without its secrets, as the ledger would keep it.
func Masked(text []byte) []byte {
	files := []TextFile{{Text: string(text)}}
	maskFiles(files)
	return []byte(files[0].Text)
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
		text, _ = findSecrets(nil, nil, repeats.Replace(text), "").masked()
		return text
	}
}

// maskFile returns a file's text without its secrets, and those that it is sure of. What the ledger has cannot be
// taken back, so the text in every position that could hold a secret goes too, whatever it looks like.
func maskFile(f TextFile) (text string, secrets []string) {
	doc := yamldoc.Parse(f.Name, []byte(f.Text)) // loading has changed the first tree
	masked := map[*yamldoc.Node]string{}
	var previous []string // only the items of one list follow each other with the same path
	doc.Root.EachScalar(func(path []string, n *yamldoc.Node, written, before string) {
		text := cmp.Or(masked[n], written) // an alias puts one value in several places
		s := findSecrets(doc.Root, path, text, before)
		clean, found := s.masked()
		secrets = append(secrets, found...)
		if isAt(path, expanding) {
			markByPosition(s, path, slices.Equal(path, previous))
			clean, _ = s.masked()
		}
		previous = path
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

// markByPosition marks the parts of a connection's setting that could hold a secret. It leaves the names of programs,
// flags and hosts.
func markByPosition(s *secretText, path []string, isLaterItem bool) {
	name := path[len(path)-1]
	isCommand := name == "command" || name == "hook"
	switch {
	case isHeaderOrEnv(path), name == "database":
		s.markGroups(wholeText())
	case isCommand && isLaterItem:
		s.markGroups(afterFlag())
	case name == "url", name == "http", name != "command" && urlStart().MatchString(s.text):
		s.markGroups(besideHost())
	case isCommand:
		s.markGroups(afterProgram())
	}
}

// maskComment masks what would be a secret if the comment were a setting, as it may once have been.
func maskComment(text string) string {
	s := newSecretText(text)
	s.markGroups(urlPassword())
	s.markGroups(assignment())
	s.markShortFlags()
	s.markRandomWords(0, len(text))
	text, _ = s.masked()
	return text
}
