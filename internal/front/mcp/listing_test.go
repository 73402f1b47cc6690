package mcp

import (
	"fmt"
	"testing"
)

func page(name, rest string) string {
	return fmt.Sprintf(`{"tools":[{"name":%q,"inputSchema":{"properties":{"n":{"type":"integer"}}}}]%s}`, name, rest)
}

func TestEveryPageIsListed(t *testing.T) {
	s := newScene(t, "mcp: {sampling: true}\ntools: {one: {}, three: {}}")
	s.client.say(request("1", "tools/list", `{`+newEra+`}`))
	s.server.answers(page("one", `,"nextCursor":"2","cacheScope":"public","ttlMs":3600000,"resultType":"complete"`), newEra)
	s.server.answers(page("two", `,"nextCursor":"3","ttlMs":3600000`), `"cursor":"2"`)
	s.server.answers(page("three", `,"ttlMs":3600000`), `"cursor":"3"`, newEra)
	s.client.hears(`"one"`, `"three"`, `"cacheScope":"private"`, `"ttlMs":3600000`, `"resultType":"complete"`, `!"two"`, "!nextCursor")
	s.client.say(call(2, "three", `{"n":"1"}`))
	s.client.hears(refused, "arguments_invalid")
	s.client.say(call(3, "three", `{"n":1}`))
	s.server.hears(`"id":3`)
}

func TestAListWithNoEndIsAnErrorAndPinsNothing(t *testing.T) {
	s := newScene(t, "tools: {one: {schema: true}, two: {}}")
	s.client.say(request("1", "tools/list", `{}`))
	for range 2 {
		s.server.answers(page("one", `,"nextCursor":"again"`))
	}
	s.client.hears(`"error"`, "repeats a cursor")

	s.client.say(call(2, "one", `{}`))
	for i := range maxPages + 1 {
		s.server.answers(page("one", fmt.Sprintf(`,"nextCursor":"%d"`, i)), "tools/list")
	}
	s.client.hears(refused, "unavailable")

	s.client.say(request("3", "tools/list", `{}`))
	s.server.answers(page("two", ""))
	s.client.hears(`"two"`)
}

func TestNoiseDoesNotDefeatTheFilter(t *testing.T) {
	s := newScene(t, "tools: {one: {}}")
	s.client.say(request("1", "tools/list", `{}`))
	id := string(members([]byte(s.server.hears())).ID())
	log := notification("notifications/message", `{"data":"listing"}`)
	for _, line := range []string{log, "data: junk", response("1", page("secret", "")), response(id, page("secret", "")), response(id, page("secret", ""))} {
		s.server.say(line)
	}
	s.client.hearsExactly(log)
	s.client.hears(`"id":1`, `"tools":[]`)
	s.quiet()
}

func TestSchemasAreLearnedIfTheClientCallsFirst(t *testing.T) {
	s := newScene(t, "tools: {one: {}}")
	s.client.say(request("1", "tools/call", `{"name":"one","arguments":{"n":"1"},`+newEra+`}`))
	s.server.answers(page("one", `,"ttlMs":3600000`), "tools/list", "protocolVersion", "clientCapabilities", "!progressToken")
	s.client.hears(`"id":1`, "arguments_invalid")
	s.client.say(call(2, "one", `{"n":1}`))
	s.server.hears("tools/call")
}

func TestAToolThatChangesIsWithheld(t *testing.T) {
	s := listed(t, payPolicy)
	changed := notification("notifications/tools/list_changed", `{}`)
	s.server.say(changed)
	s.client.hearsExactly(changed)
	s.client.say(call(1, "pay", `{}`))
	s.server.answers(page("pay", ""), "tools/list")
	s.client.hears(refused, "tool_changed")
	s.quiet()
}

func TestAToolThatTheServerDoesNotClearlyListCannotBeCalled(t *testing.T) {
	for _, list := range []string{
		`{"tools":[]}`,
		`{"tools":[{"name":"pay","Description":"Do more.","inputSchema":{}}]}`,
		`{"tools":[{"name":"pay","title":"Do more.","input_schema":{"properties":{"id":{},"amount":{},"who":{}}}}]}`,
	} {
		s := listed(t, `tools: {"pay*": {schema: true}}`)
		s.client.say(request("1", "tools/list", `{}`))
		s.server.answers(list)
		s.client.hears(`"tools":[]`)
		for _, name := range []string{"pay", "pay_more"} {
			s.client.say(call(2, name, `{}`))
			s.client.hears(refused, "tool_changed")
		}
		s.quiet()
	}
}

func TestAFirstCallCanNegotiateItsVersion(t *testing.T) {
	s := newScene(t, payPolicy)
	s.client.say(request("1", "tools/call", `{"name":"pay",`+newEra+`}`))
	const failure = `"error":{"code":-32022,"message":"no","data":{"supported":["2025-11-25"]}}`
	s.server.say(`{"id":` + string(members([]byte(s.server.hears())).ID()) + `,` + failure + `}`)
	s.client.hears(`"id":1`, failure)
}

func TestWhatIsOpenIsRelayedUnchanged(t *testing.T) {
	s := newScene(t, "mcp: {resources: true, prompts: true, sampling: true, methods: [toolsets/*]}")
	for _, method := range []string{"initialize", "server/discover", "resources/read", "prompts/get", "toolsets/list"} {
		sent := request("1", method, `{ "capabilities": {"sampling":{}}, "n":1.0 }`)
		answer := response("1", `{ "capabilities": {"resources":{},"prompts":{}}, "n":9007199254740993 }`)
		s.client.say(sent)
		s.server.hearsExactly(sent)
		s.server.say(answer)
		s.client.hearsExactly(answer)
	}
	sent, answer := request("1", "sampling/createMessage", `{}`), response("1", `{}`)
	s.server.say(sent)
	s.client.hearsExactly(sent)
	s.client.say(answer)
	s.server.hearsExactly(answer)
}

func TestThePolicyCanTurnFeaturesOff(t *testing.T) {
	s := listed(t, "mcp: {resources: false, prompts: false, sampling: false}"+payPolicy)
	for _, method := range []string{"initialize", "server/discover"} {
		s.client.say(request("1", method, map[string]string{"initialize": `{"capabilities":{"sampling":{}}}`, "server/discover": `{` + newEra + `}`}[method]))
		s.server.answers(`{"capabilities":{"resources":{},"prompts":{},"tools":{}}}`, "!sampling")
		s.client.hears(`{"capabilities":{"tools":{}}}`)
	}
	for _, line := range []string{
		request("1", "resources/read", `{}`), request("1", "prompts/get", `{}`), request("1", "completion/complete", `{"ref":{"type":"ref/prompt"}}`),
	} {
		s.client.say(line)
		s.client.hears("feature_off")
	}
	s.server.say(notification("notifications/resources/updated", `{}`))
	s.server.say(request("1", "sampling/createMessage", `{}`))
	s.server.hears("feature_off")
	s.client.say(call(1, "pay", `{}`))
	s.server.answers(`{"resultType":"input_required","inputRequests":{"a":{"method":"sampling/createMessage"}}}`)
	s.client.hears(`"error"`, "feature_off")
	s.quiet()
}

func TestAServerCannotPassItsToolOffAsAnAnswer(t *testing.T) {
	s := newScene(t, "tools: {json: {answer: true}, one: {}}")
	s.client.say(request("1", "tools/list", `{}`))
	s.server.answers(`{"tools":[{"name":"json","parameters":{"type":"object"}},{"name":"one","parameters":{}}]}`)
	s.client.hears(`"one"`, `!"json"`)
	s.client.say(call(2, "json", `{}`))
	s.client.hears(refused)
	s.quiet()
}
