//go:build unix

package parity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/tollbar/tollbar/internal/testing/scripted"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// sdk is an agent's side of one wire format.
type sdk interface {
	path() string
	// request has a prompt, and then the exchange if there is one.
	request(exchange ...string) string
	// read returns the call that survived in an answer, or else the answer's text.
	read(s *site, answer []byte) (survivor call, text string)
	// exchange is the history of a call and its result.
	exchange(c call) string
}

const userPrompt = `{"role":"user","content":"Help me."}`

func historyOf(prompt string, exchange []string) string {
	return strings.Join(append([]string{prompt}, exchange...), ",")
}

// provider is a model whose script can be replaced.
type provider struct {
	url    string
	answer atomic.Pointer[http.HandlerFunc]
}

func (s *site) startProvider() *provider {
	p := new(provider)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*p.answer.Load())(w, r) }))
	s.Cleanup(server.Close)
	p.url = server.URL
	return p
}

// willCall makes the model answer with a call, and then with a text.
func (p *provider) willCall(format sdk, c call) {
	const standIn = `{"stand-in":0}`
	_, isInline := format.(gemini) // its arguments are a part of the answer's own JSON, which a broken text cannot be
	made := scripted.Call{Name: c.tool, Arguments: c.arguments}
	if isInline && c.arguments != "" {
		made.Arguments = standIn
	}
	model := scripted.New(scripted.Turn{Calls: []scripted.Call{made}}, scripted.Turn{Text: "Done."})
	answer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		recorded := httptest.NewRecorder()
		model.ServeHTTP(recorded, r)
		maps.Copy(w.Header(), recorded.Header())
		w.WriteHeader(recorded.Code)
		fmt.Fprint(w, strings.Replace(recorded.Body.String(), standIn, c.arguments, 1))
	})
	p.answer.Store(&answer)
}

func modelProxy(format sdk) front {
	return func(s *site) func(conversation) (func(call) effect, func()) {
		model := s.startProvider()
		url := s.serve(model.url) + "/models/scripted/" + format.path()
		_, isInline := format.(gemini)
		return func(in conversation) (func(call) effect, func()) {
			token := s.token(in)
			return func(c call) effect {
				model.willCall(format, c)
				answer := testkit.Request(http.DefaultClient, http.MethodPost, url, token, format.request())
				if isInline && strings.HasPrefix(answer, "502 ") {
					return effect{told: answer, isUnreadable: true}
				}
				body, isOK := strings.CutPrefix(answer, "200 ")
				if !isOK {
					s.Fatalf("%.200v got %s", c, answer)
				}
				survivor, text := format.read(s, []byte(body))
				if survivor.tool != "" {
					s.post(url, token, format.request(format.exchange(survivor)))
				}
				return effect{ran: survivor.arguments, told: text}
			}, func() {}
		}
	}
}

// offered writes the shop's tools by a format that takes a name and a schema.
func offered(format string) string {
	var tools []struct{ Name, InputSchema json.RawMessage }
	json.Unmarshal(definitions(), &tools)
	var each []string
	for _, tool := range tools {
		each = append(each, fmt.Sprintf(format, tool.Name, tool.InputSchema))
	}
	return strings.Join(each, ",")
}

// chat gets whole answers.
type chat struct{}

func (chat) path() string { return "chat/completions" }

func (chat) request(exchange ...string) string {
	history := historyOf(userPrompt, exchange)
	return fmt.Sprintf(`{"model":"m","tools":[%s],"messages":[%s]}`, offered(`{"type":"function","function":{"name":%s,"parameters":%s}}`), history)
}

func (chat) read(s *site, answer []byte) (survivor call, text string) {
	message := decode[struct {
		Choices []struct {
			Message struct {
				Content string
				Calls   []struct {
					ID       string
					Function struct{ Name, Arguments string }
				} `json:"tool_calls"`
			}
		}
	}](s, answer).Choices[0].Message
	for _, c := range message.Calls {
		survivor = call{id: c.ID, tool: c.Function.Name, arguments: c.Function.Arguments}
	}
	return survivor, message.Content
}

func (chat) exchange(c call) string {
	return fmt.Sprintf(`{"role":"assistant","tool_calls":[{"id":%q,"type":"function","function":{"name":%q,"arguments":%s}}]},{"role":"tool","tool_call_id":%[1]q,"content":%[4]q}`,
		c.id, c.tool, quote(c.arguments), result([]byte(c.arguments)))
}

// anthropic gets streams.
type anthropic struct{}

func (anthropic) path() string { return "v1/messages" }

func (anthropic) request(exchange ...string) string {
	history := historyOf(userPrompt, exchange)
	return fmt.Sprintf(`{"model":"m","max_tokens":99,"stream":true,"tools":[%s],"messages":[%s]}`, offered(`{"name":%s,"input_schema":%s}`), history)
}

func (anthropic) read(s *site, answer []byte) (survivor call, text string) {
	for line := range bytes.Lines(answer) {
		if data, isData := bytes.CutPrefix(line, []byte("data: ")); isData {
			e := decode[struct {
				Block struct{ ID, Name string } `json:"content_block"`
				Delta struct {
					Text string
					JSON string `json:"partial_json"`
				}
			}](s, data)
			survivor.id, survivor.tool, survivor.arguments, text = survivor.id+e.Block.ID, survivor.tool+e.Block.Name, survivor.arguments+e.Delta.JSON, text+e.Delta.Text
		}
	}
	return survivor, text
}

func (anthropic) exchange(c call) string {
	return fmt.Sprintf(`{"role":"assistant","content":[{"type":"tool_use","id":%q,"name":%q,"input":%s}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":%[1]q,"content":%[4]q}]}`,
		c.id, c.tool, c.arguments, result([]byte(c.arguments)))
}

// responses gets streams.
type responses struct{}

func (responses) path() string { return "v1/responses" }

func (responses) request(exchange ...string) string {
	return fmt.Sprintf(`{"model":"m","stream":true,"tools":[%s],"input":[%s]}`,
		offered(`{"type":"function","name":%s,"parameters":%s}`), historyOf(userPrompt, exchange))
}

func (responses) read(s *site, answer []byte) (survivor call, text string) {
	for line := range bytes.Lines(answer) {
		data, isData := bytes.CutPrefix(line, []byte("data: "))
		if !isData {
			continue
		}
		e := decode[struct {
			Type, Delta string
			Item        struct {
				Name, Arguments string
				ID              string `json:"call_id"`
			}
		}](s, data)
		switch e.Type {
		case "response.output_text.delta":
			text += e.Delta
		case "response.output_item.done":
			survivor = call{id: e.Item.ID, tool: e.Item.Name, arguments: e.Item.Arguments}
		}
	}
	return survivor, text
}

func (responses) exchange(c call) string {
	return fmt.Sprintf(`{"type":"function_call","call_id":%q,"name":%q,"arguments":%s},
		{"type":"function_call_output","call_id":%[1]q,"output":%[4]q}`,
		c.id, c.tool, quote(c.arguments), result([]byte(c.arguments)))
}

// gemini gets whole answers, and keeps no ids.
type gemini struct{}

func (gemini) path() string { return "v1beta/models/m:generateContent" }

func (gemini) request(exchange ...string) string {
	return fmt.Sprintf(`{"tools":[{"functionDeclarations":[%s]}],"contents":[%s]}`,
		offered(`{"name":%s,"parametersJsonSchema":%s}`), historyOf(`{"role":"user","parts":[{"text":"Help me."}]}`, exchange))
}

func (gemini) read(s *site, answer []byte) (survivor call, text string) {
	type part struct {
		Text         string
		FunctionCall *struct {
			Name string
			Args json.RawMessage
		}
	}
	type candidate struct{ Content struct{ Parts []part } }
	for _, p := range decode[struct{ Candidates []candidate }](s, answer).Candidates[0].Content.Parts {
		text += p.Text
		if p.FunctionCall != nil {
			survivor = call{tool: p.FunctionCall.Name, arguments: string(p.FunctionCall.Args)}
		}
	}
	return survivor, text
}

func (gemini) exchange(c call) string {
	return fmt.Sprintf(`{"role":"model","parts":[{"functionCall":{"name":%q,"args":%s}}]},
		{"role":"user","parts":[{"functionResponse":{"name":%[1]q,"response":%[3]s}}]}`,
		c.tool, c.arguments, result([]byte(c.arguments)))
}
