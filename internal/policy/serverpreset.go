package policy

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/policy/presets"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// serverPresetKeys are those that a server's preset may have.
var serverPresetKeys = []string{"tools", "let", "rules", "limits", "facts", "vars", "approvers", "screen"}

// addServerPresets lays a policy over the presets of its servers, and takes the key `preset` out.
func (c *composer) addServerPresets(root *yamldoc.Node) *yamldoc.Node {
	var inherited *yamldoc.Node
	servers, owners := root.Get("servers"), map[string]string{}
	for _, server := range servers.Pairs() {
		n := server.Value.Get("preset")
		if n == nil {
			continue
		}
		servers = servers.With(server.Name, server.Value.Without("preset"))
		s := c.open(n, presetSource(n.Text()))
		if s == nil || !serverName().MatchString(server.Name) { // readServers reports the name
			continue
		}
		if len(owners) == maxComposed {
			c.refuse(n, "more than the limit of %d servers have a preset; split the policy", maxComposed)
			break
		}
		p := newPrefixer(server.Name, c.presetFor(root, server, s))
		if other := owners[p.names]; other != "" {
			server.Key.Fail("its preset's names would start with `%s`, as those of `%s` do; rename one server",
				p.names, other)
			continue
		}
		owners[p.names] = server.Name
		if len(p.preset.Get("tools").Pairs()) > 0 {
			c.presetLists = append(c.presetLists, server.Name)
		}
		inherited = c.merge(nil, inherited, p.apply())
	}
	if servers == root.Get("servers") {
		return root
	}
	return c.merge(nil, inherited, root.With("servers", servers))
}

// IsHiddenByPreset reports whether a tool is unlisted although a preset lists the tools of its server. That preset's
// rules were not written for it.
func (p *Policy) IsHiddenByPreset(tool string) bool {
	server, _, hasPrefix := strings.Cut(tool, Separator)
	if !hasPrefix {
		server = ""
	}
	return !p.Lists(tool) && slices.Contains(p.presetLists, server)
}

// presetSource spells a server's `preset` as `extends` would. A bare name is that of a preset in the program.
func presetSource(name string) string {
	if name == "" || isPreset(name) || strings.ContainsAny(name, `./\`) {
		return name
	}
	return presets.Scheme + name
}

// presetFor returns a server's preset with the settings that it takes from the policy, and no prefix yet.
func (c *composer) presetFor(root *yamldoc.Node, server yamldoc.Field, s *source) *yamldoc.Node {
	preset := c.flatten(s)
	if preset.Get("vars").Get("hook_settings") != nil { // concerns() reads its lists under their own names
		c.refuse(server.Value.Get("preset"),
			"the coding preset guards an agent's own tools, and no one server; write `extends: preset:coding`")
	}
	for key, value := range preset.Fields(policyKeys) {
		if !slices.Contains(serverPresetKeys, key) {
			c.refuse(value, "`%s` cannot be limited to the server `%s`; move it to the policy that names the server",
				key, server.Name)
		}
	}
	for _, f := range preset.Get("vars").Pairs() {
		shared := root.Get("vars").Get(f.Name)
		own := root.Get("vars").Get(namePrefix(server.Name) + f.Name)
		if cmp.Or(shared, own) == nil && f.Name == "folders" && f.Key.File() == presets.Scheme+"filesystem" {
			shared = c.foldersOf(server.Value)
		}
		c.passedVars = append(c.passedVars, f.Name)
		preset = preset.With("vars",
			preset.Get("vars").With(f.Name, c.merge([]string{"vars", f.Name}, f.Value, shared)))
	}
	if approvers := preset.Get("approvers"); approvers != nil && root.Get("approvers") != nil &&
		isPreset(approvers.File()) {
		return preset.Without("approvers")
	}
	return preset
}

// foldersOf returns the folders among the arguments of a server's command.
func (c *composer) foldersOf(server *yamldoc.Node) *yamldoc.Node {
	var folders []*yamldoc.Node
	words, cwd := server.Get("command").List(), server.Get("cwd").Text()
	for i := 1; i < len(words) && !c.sealed; i++ {
		word := words[i]
		expanded, errUnset := settings.Expand(word.Text())
		path, errPath := realpath.Resolve(expanded, anchor(c.dir, cwd))
		info, err := os.Stat(path)
		if cmp.Or(errUnset, errPath, err) != nil || !info.IsDir() {
			continue
		}
		if cwd != "" && !filepath.IsAbs(expanded) && !strings.HasPrefix(expanded, "~") {
			word = word.NewText(cwd + "/" + word.Text())
		}
		folders = append(folders, word)
	}
	return server.NewList(folders...)
}

// prefixer rewrites a preset for one server. Its tools, rules, limits, facts, `let` values and vars all get the
// server's prefix, so that it reaches no other tool, and shares no name or counter with the same preset under another
// server.
type prefixer struct {
	preset *yamldoc.Node
	tools  string // the prefix of tools, rules and limits
	names  string // the same as an identifier, for what expressions name
	lets   []string
}

func newPrefixer(server string, preset *yamldoc.Node) *prefixer {
	p := &prefixer{preset: preset, tools: server + Separator, names: namePrefix(server)}
	holders := []*yamldoc.Node{preset}
	for _, f := range preset.Get("tools").Pairs() {
		holders = append(holders, f.Value)
	}
	for _, holder := range holders {
		for _, f := range holder.Get("let").Pairs() {
			p.lets = append(p.lets, f.Name)
		}
	}
	return p
}

// namePrefix returns a server's prefix as the start of an identifier.
func namePrefix(server string) string {
	prefix := strings.ReplaceAll(server, "-", "_") + Separator
	if unicode.IsDigit(rune(prefix[0])) {
		return "_" + prefix
	}
	return prefix
}

func (p *prefixer) apply() *yamldoc.Node { return p.preset.Rewrite(p.rewrite).Without("approvers") }

func (p *prefixer) rewrite(path []string, n *yamldoc.Node) *yamldoc.Node {
	at := func(patterns ...string) bool { return isAt(path, patterns) }
	switch {
	case at("tools"):
		return prefixKeys(n, p.tools)
	case at("let", "tools * let", "facts", "vars"):
		return prefixKeys(n, p.names)
	case at("facts * from", "rules name", "limits name"), isInCheck(path, "tools"):
		return n.Insert(yamldoc.Insertion{Text: p.tools})
	case at("rules", "limits") && n.IsMap() && n.Get("tools") == nil:
		return p.withApprovers(n.With("tools", n.NewList(n.NewText(p.tools+"*"))))
	case (at("tools *") || at(mergedByName...)) && n.IsMap():
		return p.withApprovers(n)
	case !n.IsText():
		return n
	case isInCheck(path, "judge"):
		return p.prefixSentence(n)
	case isInCheck(path, "facts") && p.declares("facts", n.Text()):
		return n.Insert(yamldoc.Insertion{Text: p.names})
	case isExpression(p.preset, path):
		return p.prefixExpression(n)
	}
	return n
}

func (p *prefixer) declares(section, name string) bool { return p.preset.Get(section).Get(name) != nil }

func prefixKeys(n *yamldoc.Node, prefix string) *yamldoc.Node {
	pairs := slices.Clone(n.Pairs())
	for i, f := range pairs {
		pairs[i].Name, pairs[i].Key = prefix+f.Name, f.Key.Insert(yamldoc.Insertion{Text: prefix})
	}
	return n.NewMap(pairs...)
}

// withApprovers gives the preset's approvers to an entry or a check that may ask and names none.
func (p *prefixer) withApprovers(n *yamldoc.Node) *yamldoc.Node {
	approvers := p.preset.Get("approvers")
	mayAsk := n.Get("ask").Value() == true || n.Get("else").Value() == "ask"
	if approvers == nil || !mayAsk || n.Get("approvers") != nil {
		return n
	}
	return n.With("approvers", approvers)
}

// prefixSentence renames the facts that a judge rule mentions.
func (p *prefixer) prefixSentence(n *yamldoc.Node) *yamldoc.Node {
	var insertions []yamldoc.Insertion
	text := n.Text()
	for _, match := range factMention().FindAllStringSubmatchIndex(text, -1) {
		if p.declares("facts", text[match[2]:match[3]]) {
			insertions = append(insertions,
				yamldoc.Insertion{Offset: utf8.RuneCountInString(text[:match[2]]), Text: p.names})
		}
	}
	return n.Insert(insertions...)
}

// prefixExpression renames what an expression refers to. It reads `tool` without the prefix, so that any test of the
// name, a glob or a pattern too, means what it did.
func (p *prefixer) prefixExpression(n *yamldoc.Node) *yamldoc.Node {
	var insertions []yamldoc.Insertion
	insert := func(offset int, text string) {
		insertions = append(insertions, yamldoc.Insertion{Offset: offset, Text: text})
	}
	for _, m := range expr.Mentions(n.Text()) {
		switch {
		case m.Kind == expr.OfFolder:
		case m.IsComputed:
			n.Report(n.Problem(m.Offset,
				"a server's preset must write this name out, so that it can be given the prefix"))
		case m.Kind == expr.OfTool:
			insert(m.Offset, p.tools)
		case m.Kind == expr.OfIdentifier && m.Name == "tool":
			insert(m.Offset+len(m.Name), fmt.Sprintf(".substring(%d)", len(p.tools)))
		case m.Kind == expr.OfIdentifier && slices.Contains(p.lets, m.Name),
			m.Kind == expr.OfFact && p.declares("facts", m.Name),
			m.Kind == expr.OfVar && p.declares("vars", m.Name):
			insert(m.Offset, p.names)
		}
	}
	return n.Insert(insertions...)
}
