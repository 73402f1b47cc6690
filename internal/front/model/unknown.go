package model

import (
	"net/http"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file finds the unknown members and parts of histories and answers that could declare or run a tool.

var (
	// toolWords are in the names of calls and declarations.
	toolWords = lazy.Regexp(`(?i)tool|function|mcp|plugin|calls?$`)
	// pastMembers matches the members of a history that hold a message's content, or tell of a call or its result.
	pastMembers = lazy.Regexp(`(?i)calls?(_|$)|result|^(content|parts|input|arguments|output|parsed.*)$`)
	// mediaWords are in the types of the parts that are only to be read, seen or heard.
	mediaWords = lazy.Regexp(`text|image|audio|video|file|document`)
)

func errCannotJudge(what, name string) error {
	return web.Fail(http.StatusBadRequest, "the %s %.60q could declare or run a tool that the gate cannot judge; "+
		"take it out, or name it under `unchecked` in the policy", what, name)
}

func isContainer(value raw) bool { return value[0] == '{' || value[0] == '[' }

// isNamedForTools reports whether a member is an object or a list with items, and has such a name.
func (t *turn) isNamedForTools(m strictjson.Member) bool {
	return isContainer(m.Value) && toolWords().MatchString(m.Name) && len(items(m.Value)) > 0 && !t.isUnchecked(m.Name)
}

// unknownMember returns the name of a member of an answer that may hold a call and is not a known one, or "".
func (t *turn) unknownMember(o object, known ...string) string {
	for _, m := range o {
		if !slices.Contains(known, m.Name) && t.isNamedForTools(m) {
			return m.Name
		}
	}
	return ""
}

// unknownPart returns the type of a part of a message's content that is named for tools and is not a known one, or "".
func (t *turn) unknownPart(content raw, known ...string) string {
	for _, part := range items(content) {
		kind := open(part).Text("type")
		if toolWords().MatchString(kind) && !slices.Contains(known, kind) && !t.isUnchecked(kind) {
			return kind
		}
	}
	return ""
}

// checkMembers refuses an item of a history that has an unknown member which may declare tools,
// or that spells a key in another case.
func (t *turn) checkMembers(item object, known ...string) error {
	if err := item.ExactKeys("type", "role", "content", "parts", "status"); err != nil {
		return web.Fail(http.StatusBadRequest, "the body cannot be read: %v", err)
	}
	for _, m := range item {
		if !isContainer(m.Value) || slices.Contains(known, m.Name) || pastMembers().MatchString(m.Name) {
			continue
		}
		if t.isNamedForTools(m) || !t.isUnchecked(m.Name) && declaresTool(m.Name, parsed(m.Value)) {
			return errCannotJudge("member", m.Name)
		}
	}
	if isConfiguration(item) {
		return t.checkFields(item, slices.Concat(known, []string{"agent", "content", "parts"})...)
	}
	return nil
}

// isConfiguration reports whether an item of a history is one with which the client sets up the model.
// Such an item is held to the rules for a request's fields.
func isConfiguration(item object) bool {
	role := item.Text("role")
	return role == "system" || role == "developer" || slices.Contains(history.ClientItems, item.Text("type"))
}

// checkContent refuses a message of OpenAI's formats if a part of its content may declare tools.
func (t *turn) checkContent(message object) error {
	content := message.Get("content")
	if role := message.Text("role"); role == "tool" || role == "function" { // its parts may be the tool's own data
		return t.checkParts(content)
	}
	for _, part := range objects(content) {
		kind := part.Text("type")
		isSuspect := toolWords().MatchString(kind) ||
			isConfiguration(message) && kind != "" && !mediaWords().MatchString(kind)
		if isSuspect && !t.isUnchecked(kind) {
			return errCannotJudge("part", kind)
		}
		if err := t.checkMembers(part); err != nil {
			return err
		}
	}
	return nil
}

// checkParts refuses content that has an unknownPart.
func (t *turn) checkParts(content raw, known ...string) error {
	if kind := t.unknownPart(content, known...); kind != "" {
		return errCannotJudge("part", kind)
	}
	return nil
}

// dropsEvent reports whether an event of a stream, of a type that the relay does not know, might carry a call.
func (t *turn) dropsEvent(event object) bool {
	kind := event.Text("type")
	if !slices.ContainsFunc(strings.Split(kind, "."), toolWords().MatchString) && t.unknownMember(event) == "" {
		return false
	}
	t.log.Warn("dropped an unknown event that could carry a call", "models", t.provider.Name, "type", kind)
	return true
}

// withoutHosted takes out a field that switches on a hosted tool, unless that kind of tool is unchecked.
func (t *turn) withoutHosted(request object, field, kind string) object {
	if t.isUnchecked(kind) {
		return request
	}
	if has(request, field) {
		t.warnHidden(kind)
	}
	return request.Without(field)
}

func (t *turn) warnHidden(kind string) {
	t.log.Warn("hid a tool whose calls cannot be judged; to let it pass, name its kind under `unchecked`",
		"models", t.provider.Name, "kind", kind)
}
