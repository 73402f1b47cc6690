package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// expanding holds the settings in which ${VAR} is replaced, as paths of keys. A * is any one key, and a list adds
// no step. A setting that is given to settings.Expand must be here, or the policy does not load.
var expanding = []string{
	"facts * http", "facts * headers *", "facts * database",
	"servers * url", "servers * headers *", "servers * command", "servers * env *", "servers * cwd",
	"servers * env_file", "servers * auth * *", "servers * auth exchange redeem *",
	"models * url", "models * key", "models * headers *",
	"judge url", "judge model", "judge key", "judge headers *",
	"ledger copy_to", "ledger archive", "ledger headers *",
	"webhooks url", "webhooks secret",
	"slack token", "slack signing_secret", "slack channel", "slack api_url",
	"screen classifiers * url", "screen classifiers * headers *",
	"rules hook", "rules headers *", "rules env *",
	"tools * rules hook", "tools * rules headers *", "tools * rules env *",
}

// prose holds the settings that are only shown, and decide nothing.
var (
	prose = []string{
		"rules message", "limits message", "tools * rules message", "tools * limits message",
		"tools * sandbox description",
	}
	proseKeywords = []string{"description", "title", "$comment", "examples", "example", "default"}
)

// placeholder finds what an author could expect to be replaced: ${A}, ${A:-b}, ${a.b} or ${{ a }}. A bare ${ is none.
var placeholder = lazy.Regexp(`(?:^|[^$])(\$\{\{?\s*\w[^}]*\})`)

// readVariables returns the variables that the settings use, and turns $${ into ${ where settings.Expand will not.
// If checks is set, it reports each ${…} that would stay as it is written. A rule such as args.db != "${PROD_DB}"
// would otherwise load, and hold for every call.
func readVariables(root *yamldoc.Node, checks bool) (names []string) {
	unescaped := map[*yamldoc.Node]string{}
	root.EachText(func(path []string, n *yamldoc.Node, isKey bool) {
		text := n.Value().(string)
		switch {
		case !strings.Contains(text, "${"):
		case !isKey && isAt(path, expanding):
			names = append(names, settings.Variables(text)...)
			if err := checkReferences(path, text); err != nil && checks {
				n.Fail("%v", err)
			}
		default:
			unescaped[n] = strings.ReplaceAll(text, "$${", "${")
			if checks && (isKey || !isProse(path)) {
				reportPlaceholder(n, text)
			}
		}
	})
	if len(unescaped) > 0 {
		root.ReplaceTexts(unescaped)
	}
	return names
}

// checkReferences fails if a setting has a ${ that nothing would replace.
func checkReferences(path []string, text string) error {
	if !isAt(path, []string{"servers * headers *"}) {
		return settings.CheckVariables(text)
	}
	template, err := settings.ParseTemplate(text)
	for _, part := range template.Texts {
		err = cmp.Or(err, settings.CheckVariables(part))
	}
	return err
}

func reportPlaceholder(n *yamldoc.Node, text string) {
	match := placeholder().FindStringSubmatchIndex(text)
	if match == nil {
		return
	}
	offset, written := len([]rune(text[:match[2]])), hint.Clip(text[match[2]:match[3]], 60)
	n.Report(n.Problem(offset, "`%s` is not expanded here; write the value itself, or read it from `vars` or a fact, "+
		"or write $${ if you mean the text ${", hint.Printable(written)))
}

func isAt(path, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.EqualFunc(strings.Fields(pattern), path, func(step, key string) bool {
			return step == "*" || step == key
		})
	})
}

func isProse(path []string) bool {
	inSchema := len(path) > 3 && isAt(path[:3], []string{"tools * schema"})
	return isAt(path, prose) || inSchema && slices.Contains(proseKeywords, path[len(path)-1])
}

// checkSchemaFile reports a ${…} that a schema in a file compares arguments with.
func checkSchemaFile(n *yamldoc.Node, value any, isCompared bool) {
	switch v := value.(type) {
	case string:
		if match := placeholder().FindStringSubmatch(v); match != nil && isCompared {
			n.Fail("`%s` in this file is not expanded; write the value itself, or move the schema into the policy "+
				"and write $${ for the text ${", hint.Printable(hint.Clip(match[1], 60)))
		}
	case []any:
		for _, item := range v {
			checkSchemaFile(n, item, isCompared)
		}
	case map[string]any:
		for key, member := range v {
			checkSchemaFile(n, member, key == "const" || key == "enum" || key == "pattern")
		}
	}
}
