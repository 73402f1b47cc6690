package model

import (
	"slices"

	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file mends what the tools that stay would lose along with a hidden one.

const cacheKey, deferKey = "cache_control", "defer_loading"

// toolSearch matches the kinds of the providers' tools that load deferred tools, and the names of frameworks' own.
var toolSearch = lazy.Regexp(`(?i)tool_?search|search_?tools`)

func isDeferred(tool object) bool { return string(tool.Get(deferKey)) == "true" }

// editCached is editEach for a list that a provider caches up to a marked item. If change drops that item, its mark
// moves to the nearest one before it that may have one.
func editCached(list []raw, change func(object) object) raw {
	var kept []raw
	markable := -1
	for _, text := range list {
		given := open(text)
		mark := given.Get(cacheKey)
		changed := change(given)
		if changed == nil {
			if !strictjson.IsAbsent(mark) && markable >= 0 && !has(open(kept[markable]), cacheKey) {
				kept[markable] = open(kept[markable]).With(cacheKey, mark).JSON()
			}
			continue
		}
		if !isDeferred(changed) && !slices.Contains(plainBlocks, changed.Text("type")) {
			markable = len(kept)
		}
		kept = append(kept, changed.JSON())
	}
	return strictjson.Join(kept)
}

// filterList filters a request's list of tools. If hiding leaves no way to find the deferred ones, it loads them all.
func (t *turn) filterList(l *listing, tools raw, filter func(kind string, tool raw) raw) raw {
	var passed []raw
	anyLoaded := false
	shown := t.tools(tools, func(kind string, tool raw) raw {
		tool = filter(kind, tool)
		passed = append(passed, tool)
		anyLoaded = anyLoaded || tool != nil && !isDeferred(open(tool))
		return tool
	})
	hidden, isSearch := slices.Concat(l.hidden, l.hiddenKinds), toolSearch().MatchString
	lostSearch := slices.ContainsFunc(hidden, isSearch) &&
		!slices.ContainsFunc(slices.Concat(l.offered, l.offeredKinds), isSearch)
	if len(hidden) == 0 || anyLoaded && !lostSearch {
		return shown
	}
	return t.tools(tools, func(string, raw) raw {
		tool := passed[0]
		passed = passed[1:]
		if tool == nil {
			return nil
		}
		return loaded(open(tool)).JSON()
	})
}

// loaded returns a tool that is not deferred. A toolset has that setting for all of its members, and for each.
func loaded(tool object) object {
	if config := open(tool.Get("default_config")); config != nil {
		tool = with(tool, "default_config", config.Without(deferKey))
	}
	if configs := open(tool.Get("configs")); configs != nil {
		for i, m := range configs {
			configs[i].Value = open(m.Value).Without(deferKey).JSON()
		}
		tool = with(tool, "configs", configs)
	}
	return tool.Without(deferKey)
}
