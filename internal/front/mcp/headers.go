package mcp

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/tollbar/tollbar/internal/text/number"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	sessionHeader = "Mcp-Session-Id"
	versionHeader = "Mcp-Protocol-Version"
	methodHeader  = "Mcp-Method"
	nameHeader    = "Mcp-Name"
	paramHeader   = "Mcp-Param-" // and then the name that a schema gives

	// newEraVersion is the first version with no handshake.
	newEraVersion = "2026-07-28"
)

// version returns the protocol version in a message. It is "" in the older protocol, whose messages have none.
func (m *message) version() string { return m.meta().Text(metaPrefix + "protocolVersion") }

// subject returns what the header Mcp-Name repeats, if this method has it.
func (m *message) subject() (name string, has bool) {
	switch {
	case m.method == "tools/call", m.method == "prompts/get":
		return m.params.Text("name"), true
	case m.method == "resources/read":
		return m.params.Text("uri"), true
	case strings.HasPrefix(m.method, "tasks/") && m.params.Get("taskId") != nil:
		return m.params.Text("taskId"), true
	}
	return "", false
}

const encodedPrefix, encodedSuffix = "=?base64?", "?="

func encodeHeader(text string) string {
	isOdd := func(r rune) bool { return r < ' ' || r > '~' }
	if strings.ContainsFunc(text, isOdd) || strings.TrimSpace(text) != text ||
		strings.HasPrefix(text, encodedPrefix) && strings.HasSuffix(text, encodedSuffix) {
		return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(text)) + encodedSuffix
	}
	return text
}

func decodeHeader(text string) string {
	if inner, ok := strings.CutPrefix(text, encodedPrefix); ok && strings.HasSuffix(inner, encodedSuffix) {
		if decoded, err := base64.StdEncoding.DecodeString(strings.TrimSuffix(inner, encodedSuffix)); err == nil {
			return string(decoded)
		}
	}
	return text
}

// mismatch names a header that disagrees with the body. Whatever routed the
// request by that header has seen another request than we do.
func mismatch(h http.Header, m *message) string {
	isNewEra := m.version() != ""
	wanted := map[string]string{methodHeader: m.method}
	if name, has := m.subject(); has {
		wanted[nameHeader] = name
	}
	if isNewEra || m.id != nil && m.method != "" && h.Get(versionHeader) >= newEraVersion && m.method != "initialize" {
		wanted[versionHeader] = m.version()
	}
	for name, value := range wanted {
		if given := h.Values(name); len(given) > 1 || len(given) == 1 && decodeHeader(given[0]) != value ||
			given == nil && isNewEra {
			return name
		}
	}
	return ""
}

// headerParams returns each argument whose schema has x-mcp-header, under the name of its header. It may be absent.
func headerParams(schema, arguments json.RawMessage) (params strictjson.Object) {
	for _, property := range members(members(schema).Get("properties")) {
		value := members(arguments).Get(property.Name)
		if name := members(property.Value).Text("x-mcp-header"); name != "" {
			params = append(params, strictjson.Member{Name: paramHeader + name, Value: value})
		}
		params = append(params, headerParams(property.Value, value)...)
	}
	return params
}

// paramMismatch names an Mcp-Param header that a client sent, and that disagrees with its call's arguments.
func (p *proxy) paramMismatch(call *message) string {
	listed := p.listed.Load()
	if call.from.headers == nil || listed == nil {
		return ""
	}
	schema := listed.headerSchemas[call.params.Text("name")]
	for _, param := range headerParams(schema, call.params.Get("arguments")) {
		for _, given := range call.from.headers.Values(param.Name) {
			text := decodeHeader(given)
			if number.IsJSON(string(param.Value)) && number.IsJSON(text) {
				text = number.Canonical(text)
			}
			if strictjson.IsAbsent(param.Value) || text != paramText(param.Value) {
				return param.Name
			}
		}
	}
	return ""
}

// paramText returns an argument as a header repeats it.
func paramText(value json.RawMessage) string {
	if text, isText := strictjson.String(value); isText {
		return text
	}
	if number.IsJSON(string(value)) {
		return number.Canonical(string(value))
	}
	return string(value)
}
