package policy

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// These tables say how a setting that two files have is merged, by its path of keys. Any other is replaced whole, so
// that one file's credentials never go to another's URL.
var (
	mergedByKey = []string{
		"", "tools", "tools * let", "tools * bind", "tools * marks", "let", "facts", "servers",
		"models", "mcp", "sizes", "screen", "screen *",
	}
	mergedByName = []string{"rules", "limits", "tools * rules", "tools * limits"}
	joinedLists  = []string{
		"tools * grants", "tools * trust", "tools * targets", "tools * schema", "servers * grants",
		"screen urls block", "ledger copy_to", "watch reads", "watch writes", "watch * response",
	}
	// presetDefaults are the settings in which a preset gives way to a file, whichever comes later.
	presetDefaults = []string{"approvers", "screen * *"}
)

// merge returns a setting as it is when a later file's value, over, is laid on an earlier one's, under.
func (c *composer) merge(path []string, under, over *yamldoc.Node) *yamldoc.Node {
	at := func(patterns ...string) bool { return isAt(path, patterns) }
	switch {
	case under == nil:
		return over
	case over == nil:
		return under
	case at("vars"), at(mergedByKey...):
		return c.mergeMaps(path, under, over)
	case path[0] == "vars":
		return c.mergeData(path, under, over)
	case at(mergedByName...):
		return c.mergeLists(path, "name", under.List(), over.List(), over)
	case at("webhooks"):
		return c.mergeLists(path, "url", under.OneOrMany(), over.OneOrMany(), over)
	case at(joinedLists...):
		return join(under, over)
	case at("tools *"):
		return c.mergeTool(path, under, over)
	case at("servers *"):
		return c.mergeServer(path, under, over)
	case at("ledger"):
		checkLedgerHeaders(under, over)
		return c.mergeMaps(path, under, over)
	case at("watch", "watch *") && under.IsMap() && over.Value() == true:
		return under
	case at("watch", "watch *") && under.IsMap() && over.Value() != false:
		return c.mergeMaps(path, under, over)
	case at(presetDefaults...) && yields(over, under):
		return under
	}
	return c.replace(strings.Join(path, "."), under, over)
}

// yields reports whether a preset's value meets one that a user wrote.
func yields(over, under *yamldoc.Node) bool { return isPreset(over.File()) && !isPreset(under.File()) }

func isSame(a, b *yamldoc.Node) bool {
	return strictjson.Digest(a.Value()) == strictjson.Digest(b.Value())
}

// replace returns over, with a note, since it may allow what under did not.
func (c *composer) replace(what string, under, over *yamldoc.Node) *yamldoc.Node {
	if !isSame(under, over) {
		c.note(over, "this replaces `%s` of %s", what, under.Place())
	}
	return over
}

func (c *composer) mergeMaps(path []string, under, over *yamldoc.Node) *yamldoc.Node {
	pairs, index := slices.Clone(under.Pairs()), map[string]int{}
	for i, f := range pairs {
		index[f.Name] = i
	}
	for _, f := range over.Pairs() {
		if i, ok := index[f.Name]; ok {
			pairs[i].Value = c.merge(append(slices.Clip(path), f.Name), pairs[i].Value, f.Value)
		} else {
			pairs = append(pairs, f)
		}
	}
	return over.NewMap(pairs...)
}

// mergeData merges a value under `vars`. One of another shape is a mistake: it would drop a whole list or map.
func (c *composer) mergeData(path []string, under, over *yamldoc.Node) *yamldoc.Node {
	switch {
	case under.IsNull():
		return over
	case over.IsNull() && (under.IsList() || under.IsMap()):
		return under
	case under.IsList() != over.IsList() || under.IsMap() != over.IsMap():
		over.Fail("`%s` is %s in %s; write it as one here too", strings.Join(path, "."), shapeOf(under), under.Place())
	case over.IsList():
		return over.NewList(slices.Concat(under.List(), over.List())...)
	case over.IsMap():
		return c.mergeMaps(path, under, over)
	case yields(over, under):
		return under
	}
	return over
}

func shapeOf(n *yamldoc.Node) string {
	switch {
	case n.IsList():
		return "a list"
	case n.IsMap():
		return "a map"
	}
	return "a single value"
}

// mergeLists adds items to the inherited ones. One that has the same value of key as an inherited one takes its place.
func (c *composer) mergeLists(
	path []string, key string, inherited, own []*yamldoc.Node, at *yamldoc.Node,
) *yamldoc.Node {
	items, index := slices.Clone(inherited), map[string]int{}
	for i, item := range items {
		index[item.Get(key).Text()] = i
	}
	for _, item := range own {
		name := item.Get(key).Text()
		i, ok := index[name]
		if !ok || name == "" {
			items = append(items, item)
			continue
		}
		what := strings.Join(path, ".")
		if key == "name" { // a URL may be a secret
			what += "." + name
		}
		items[i] = c.replace(what, items[i], item)
		delete(index, name) // a second of that name in one file is still a mistake
	}
	return at.NewList(items...)
}

// join returns the items of both settings, each once.
func join(under, over *yamldoc.Node) *yamldoc.Node {
	items := slices.Clone(under.OneOrMany())
	for _, item := range over.OneOrMany() {
		if !slices.ContainsFunc(items, func(other *yamldoc.Node) bool { return isSame(item, other) }) {
			items = append(items, item)
		}
	}
	return over.NewList(items...)
}

// mergeTool merges two entries of one name. An inherited key goes if the later entry turns off what it belongs to.
func (c *composer) mergeTool(path []string, under, over *yamldoc.Node) *yamldoc.Node {
	if over.Get("ask").Value() == false {
		for _, key := range askingKeys {
			under = under.Without(key)
		}
	}
	if over.Get("effect").Value() == "read" {
		under = under.Without("targets")
	}
	return c.mergeMaps(path, under, over)
}

// mergeServer takes how a server is reached from one file. Its preset, grants and timeout are merged one by one, so
// that a file which moves a server does not open it to everyone.
func (c *composer) mergeServer(path []string, under, over *yamldoc.Node) *yamldoc.Node {
	apart := []string{"preset", "grants", "timeout"}
	server := under.Without(apart...)
	if own := over.Without(apart...); len(own.Pairs()) > 0 {
		server = c.replace(strings.Join(path, "."), server, own)
	}
	for _, key := range apart {
		if value := c.merge(append(slices.Clip(path), key), under.Get(key), over.Get(key)); value != nil {
			server = server.With(key, value)
		}
	}
	return server
}

// checkLedgerHeaders refuses to send one file's headers to the URLs of another, since all URLs share them.
func checkLedgerHeaders(under, over *yamldoc.Node) {
	mayBeURL := func(place string) bool { return strings.Contains(place, "://") || strings.HasPrefix(place, "${") }
	hasURL := func(ledger *yamldoc.Node) bool { return slices.ContainsFunc(ledger.Get("copy_to").Texts(), mayBeURL) }
	differs := func(key string) bool { return !isSame(under.Get(key), over.Get(key)) }
	if hasURL(under) && hasURL(over) && differs("copy_to") && differs("headers") {
		over.Get("copy_to").Fail(
			"%s copies checkpoints to a URL too, with other `headers`, and every URL gets the same ones; "+
				"keep the URLs in one file, or give both files the same headers", under.Place())
	}
}
