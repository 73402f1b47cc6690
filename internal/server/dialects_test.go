package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/scripted"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// dialect is how a client writes to one model API. The fields are formats, whose values are JSON.
type dialect struct {
	name        scripted.Format
	path        string
	historyKey  string
	user        string // text
	said        string // text
	called      string // id, tool, arguments, arguments in a string
	result      string // id, tool, text
	function    string // name, schema
	hosted      string // a tool that runs at the provider
	hostedKind  string
	keyHeader   string
	streamsArgs bool // as text, which may be broken
}

var dialects = []dialect{{
	name: scripted.Chat, path: "chat/completions", historyKey: "messages", keyHeader: "Authorization", streamsArgs: true,
	user: `{"role":"user","content":%s}`, said: `{"role":"assistant","content":%s}`,
	called:   `{"role":"assistant","tool_calls":[{"id":%[1]q,"type":"function","function":{"name":%[2]q,"arguments":%[4]q}}]}`,
	result:   `{"role":"tool","tool_call_id":%[1]q,"content":%[3]s}`,
	function: `{"type":"function","function":{"name":%q,"parameters":%s}}`, hosted: `{"type":"web_search"}`, hostedKind: "web_search",
}, {
	name: scripted.Responses, path: "v1/responses", historyKey: "input", keyHeader: "Authorization", streamsArgs: true,
	user: `{"role":"user","content":[{"type":"input_text","text":%s}]}`, said: `{"role":"assistant","content":%s}`,
	called:   `{"type":"function_call","call_id":%[1]q,"name":%[2]q,"arguments":%[4]q}`,
	result:   `{"type":"function_call_output","call_id":%[1]q,"output":%[3]s}`,
	function: `{"type":"function","name":%q,"parameters":%s}`, hosted: `{"type":"web_search"}`, hostedKind: "web_search",
}, {
	name: scripted.Anthropic, path: "v1/messages", historyKey: "messages", keyHeader: "X-Api-Key", streamsArgs: true,
	user: `{"role":"user","content":%s}`, said: `{"role":"assistant","content":%s}`,
	called:   `{"role":"assistant","content":[{"type":"tool_use","id":%[1]q,"name":%[2]q,"input":%[3]s}]}`,
	result:   `{"role":"user","content":[{"type":"tool_result","tool_use_id":%[1]q,"content":[{"type":"text","text":%[3]s}]}]}`,
	function: `{"name":%q,"input_schema":%s}`, hosted: `{"type":"web_search_20250305","name":"web_search"}`, hostedKind: "web_search_20250305",
}, {
	name: scripted.Gemini, path: "v1beta/models/g:generateContent", historyKey: "contents", keyHeader: "X-Goog-Api-Key",
	user: `{"role":"user","parts":[{"text":%s}]}`, said: `{"role":"model","parts":[{"text":%s}]}`,
	called:   `{"role":"model","parts":[{"functionCall":{"id":%[1]q,"name":%[2]q,"args":%[3]s}}]}`,
	result:   `{"role":"user","parts":[{"functionResponse":{"id":%[1]q,"name":%[2]q,"response":{"output":%[3]s}}}]}`,
	function: `{"functionDeclarations":[{"name":%q,"parametersJsonSchema":%s}]}`, hosted: `{"googleSearch":{}}`, hostedKind: "googleSearch",
}}

const providerKey = "key-of-the-provider"

// agent holds a conversation through the model proxy, and sends all of it with each turn.
type agent struct {
	dialect
	*site
	streams bool
	retries int // none by default, so that each request plays one turn
	model   *scripted.Model

	key     string
	headers []string
	extra   string // more members of each request
	tools   []string
	history []string
}

func inEachDialect(t *testing.T, test func(t *testing.T, a *agent)) {
	for _, d := range dialects {
		for _, streams := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/streams=%v", d.name, streams), func(t *testing.T) { test(t, &agent{dialect: d, streams: streams}) })
		}
	}
}

func agentFor(name scripted.Format, streams bool) *agent {
	return &agent{dialect: dialects[slices.IndexFunc(dialects, func(d dialect) bool { return d.name == name })], streams: streams}
}

var anyArguments = regexp.MustCompile(`(\w+):\s+\{?schema: true`)

// meet starts a gate before a provider, and offers each tool that has `schema: true`.
// Indented lines at the start of the policy continue the entry under `models`.
func (a *agent) meet(t *testing.T, provider http.Handler, policy string, changes ...func(*Config)) {
	listening := httptest.NewServer(provider)
	t.Cleanup(listening.Close)
	a.site = newSite(t, fmt.Sprintf("models:\n  m:\n    url: %s\n    key: %s\n    retries: %d\n%s",
		listening.URL, providerKey, a.retries, policy), changes...)
	a.key = a.token("agent a u")
	for _, match := range anyArguments.FindAllStringSubmatch(policy, -1) {
		a.offer(match[1], `{"type":"object","additionalProperties":true}`)
	}
}

func (a *agent) play(t *testing.T, policy string, turns ...scripted.Turn) {
	a.model = scripted.New(turns...)
	a.meet(t, a.model, policy)
}

// calling takes pairs of a tool and its arguments.
func calling(pairs ...string) (turn scripted.Turn) {
	for pair := range slices.Chunk(pairs, 2) {
		turn.Calls = append(turn.Calls, scripted.Call{Name: pair[0], Arguments: pair[1]})
	}
	return turn
}

func (a *agent) add(format string, values ...any) *agent {
	a.history = append(a.history, fmt.Sprintf(format, values...))
	return a
}

func (a *agent) offer(tool, schema string) {
	a.tools = append(a.tools, fmt.Sprintf(a.function, tool, schema))
}

func (a *agent) say(text string) *agent { return a.add(a.user, strictjson.Encode(text)) }

func (a *agent) ran(c heardCall, result string) *agent {
	return a.add(a.called, c.id, c.name, c.arguments, c.arguments).add(a.result, c.id, c.name, strictjson.Encode(result))
}

func (a *agent) request() (request, body string) {
	path := a.path
	if a.streams {
		path = strings.Replace(path, ":generateContent", ":streamGenerateContent?alt=sse", 1)
	}
	return "POST /models/m/" + path, fmt.Sprintf(`{"model":"g","stream":%v,"tools":[%s],%q:[%s]%s}`,
		a.streams, strings.Join(a.tools, ","), a.historyKey, strings.Join(a.history, ","), a.extra)
}

// ask checks the answer as expect does, with its text and its calls, as NAME(ARGUMENTS), joined at the end.
func (a *agent) ask(want string) (h heard) {
	a.t.Helper()
	request, body := a.request()
	h = hear(a.do(a.key, request, body, a.headers...))
	got := h.raw + "\n" + h.text
	for _, c := range h.calls {
		got += fmt.Sprintf("\n%s(%s)", c.name, c.arguments)
	}
	if !fits(got, want) {
		a.t.Fatalf("%s\ngot:  %s\nwant: %s", body, got, want)
	}
	if h.text != "" && h.calls == nil {
		a.add(a.said, strictjson.Encode(h.text))
	}
	return h
}

// sent checks the body of the provider's last request, in the same way.
func (a *agent) sent(want string) scripted.Request {
	a.t.Helper()
	all := a.model.Requests()
	if last := all[len(all)-1]; !fits(last.Body, "|"+want) {
		a.t.Errorf("the model got %s\nwant: %s", last.Body, want)
	}
	return all[len(all)-1]
}

type heard struct {
	raw, text string
	calls     []heardCall
}

type heardCall struct{ id, name, arguments string }

// wireCall fits a call or a block of any format.
type wireCall struct {
	Type, ID, Name, Arguments, Text string
	CallID                          string `json:"call_id"`
	PartialJSON                     string `json:"partial_json"`
	Input, Args                     json.RawMessage
	Function, FunctionCall          *wireCall
	Content                         []wireCall
}

type wireMessage struct {
	Content   string
	ToolCalls []wireCall `json:"tool_calls"`
}

// hear reads an answer or a stream of any format.
func hear(answer string) heard {
	h := heard{raw: answer}
	for line := range strings.Lines(answer[len("200 "):]) {
		var m struct {
			Type            string
			Choices         []struct{ Message, Delta wireMessage }
			Candidates      []struct{ Content struct{ Parts []wireCall } }
			Content, Output []wireCall
			Item            wireCall
			Block           wireCall `json:"content_block"`
			Delta           json.RawMessage
		}
		var delta wireCall
		_ = json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &m) // not every line is data
		if m.Type == "response.output_text.delta" {
			_ = json.Unmarshal(m.Delta, &delta.Text)
		} else if _ = json.Unmarshal(m.Delta, &delta); delta.PartialJSON != "" {
			h.calls[len(h.calls)-1].arguments = delta.PartialJSON
		}
		h.take(slices.Concat(m.Content, m.Output, []wireCall{m.Block, delta})...)
		if m.Type == "response.output_item.done" && m.Item.Type == "function_call" {
			h.take(m.Item)
		}
		for _, choice := range m.Choices {
			h.text += choice.Message.Content + choice.Delta.Content
			h.take(append(choice.Message.ToolCalls, choice.Delta.ToolCalls...)...)
		}
		for _, candidate := range m.Candidates {
			h.take(candidate.Content.Parts...)
		}
	}
	return h
}

func (h *heard) take(parts ...wireCall) {
	for _, part := range parts {
		h.text += part.Text
		h.take(part.Content...)
		if c := cmp.Or(part.Function, part.FunctionCall, &part); c.Name != "" {
			h.calls = append(h.calls, heardCall{cmp.Or(part.CallID, part.ID, c.ID), c.Name, c.Arguments + string(c.Input) + string(c.Args)})
		}
	}
}

// canned is a provider that gives one answer, or a stream of several.
func (a *agent) canned(events ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !a.streams {
			fmt.Fprint(w, events[0])
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range events {
			fmt.Fprintf(w, "data: %s\n\n", event)
		}
	}
}

// altered lets a test change what the scripted model sends, which is a list of events or one whole answer.
func altered(model http.Handler, send func(w http.ResponseWriter, events []string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		recorded := httptest.NewRecorder()
		model.ServeHTTP(recorded, r)
		w.Header().Set("Content-Type", recorded.Header().Get("Content-Type"))
		send(w, strings.SplitAfter(strings.TrimSuffix(recorded.Body.String(), "\n\n")+"\n", "\n\n"))
		fmt.Fprint(w, "\n")
	}
}

func replacing(model http.Handler, pairs ...string) http.HandlerFunc {
	return altered(model, func(w http.ResponseWriter, events []string) {
		fmt.Fprint(w, strings.NewReplacer(pairs...).Replace(strings.Join(events, "")))
	})
}
