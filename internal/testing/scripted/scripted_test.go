package scripted_test

import (
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/scripted"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// The providers' own libraries test the formats, in clients/python/tests/test_scripted.py.

const (
	chat      = "/v1/chat/completions"
	responses = "/v1/responses"
	messages  = "/v1/messages"
	gemini    = "/v1beta/models/m:generateContent"
	hello     = `{"input":"hi","messages":[{"role":"user","content":"hi"}],"contents":[{"parts":[{"text":"hi"}]}]}`
)

func post(m *scripted.Model, path, body string) (int, string) {
	w := httptest.NewRecorder()
	m.ServeHTTP(w, httptest.NewRequest("POST", path, strings.NewReader(body)))
	return w.Code, w.Body.String()
}

func calling(arguments string) scripted.Turn {
	return scripted.Turn{Calls: []scripted.Call{{Name: "pay", Arguments: arguments}}}
}

func TestArgumentsAreSentAsWritten(t *testing.T) {
	const odd = `{"a":1,"a":12345678901234567890.10,"b":"<"}`
	for _, path := range []string{messages, gemini} {
		_, body := post(scripted.New(calling(odd)), path, hello)
		testkit.Contains(t, body, odd)
	}
	_, body := post(scripted.New(calling(`{"a":`)), chat, hello)
	testkit.Contains(t, body, `"arguments":"{\"a\":"`)
}

func TestARefusalUsesNoTurn(t *testing.T) {
	m := scripted.New(calling(`{"a":`))
	post(m, "/v1/embeddings", hello)
	post(m, chat, `{`)
	post(m, chat, `{}`)
	post(m, responses, `{"previous_response_id":"resp_1","input":"hi"}`)
	post(m, gemini, hello)
	left := m.Remaining()
	post(m, chat, hello)
	post(m, chat, hello)
	var got []int
	for _, r := range m.Requests() {
		got = append(got, r.Status)
	}
	if !slices.Equal(got, []int{404, 400, 400, 400, 422, 200, 410}) || left != 1 || m.Remaining() != 0 {
		t.Error(got, left, m.Remaining())
	}
}

func TestHistories(t *testing.T) {
	const (
		result = `{"parts":[{"functionResponse":{"name":"pay","response":{}}}]}`
		bare   = `{"role":"model","parts":[{"functionCall":{"name":"pay"}}]},` + result
		skip   = `{"role":"model","parts":[{"functionCall":{"name":"pay"},"thoughtSignature":"skip_thought_signature_validator"}]},` + result
		output = `{"type":"function_call_output","call_id":"call_1_1","output":"ok"}`
		use    = `{"role":"assistant","content":[{"type":"tool_use","id":"x","name":"pay"}]}`
	)
	for _, c := range []struct{ path, body, want string }{
		{gemini, `{"contents":[` + bare + `]}`, "signature"},
		{gemini, `{"contents":[` + bare + `,{"parts":[{"text":"Next."}]}]}`, "Done."},
		{gemini, `{"contents":[` + skip + `]}`, "Done."},
		{responses, `{"previous_response_id":"resp_1","input":[` + output + `]}`, "Done."},
		{responses, `{"previous_response_id":"resp_1","input":[` + output + `,` + output + `]}`, "has no call"},
		{responses, `{"previous_response_id":"resp_1","input":"hi"}`, "has no result"},
		{chat, `{"messages":[{"role":"assistant","content":"a","tool_calls":[]}]}`, "empty"},
		{messages, `{"messages":[` + use + `,{"role":"user","content":[{"type":"text","text":"a"},{"type":"tool_result","tool_use_id":"x"}]}]}`, "come first"},
		{messages, `{"thread":{"previous_message_id":"msg_1"},"messages":[{"role":"user","content":"hi"}]}`, "has no result"},
		{messages, `{"messages":[{"role":"assistant","content":[{"type":"tool_use","id":"x","input":[]}]}]}`, "not an object"},
		{messages, `{"messages":[{"role":"assistant","content":[{"type":"thinking","signature":"a"},{"type":"thinking","signature":"b"}]}]}`, "two answers"},
		{responses, `{"input":[{"type":"reasoning"},{"type":"reasoning"},{"role":"assistant","content":"a"}]}`, "followed it"},
	} {
		first := calling("")
		first.Thinking = "Hm."
		m := scripted.New(first, scripted.Turn{Text: "Done."})
		post(m, c.path, hello)
		if _, body := post(m, c.path, c.body); !strings.Contains(body, c.want) {
			t.Errorf("%s\ngot %s", c.body, body)
		}
	}
}
