package testkit

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Question is one request to a Judge.
type Question struct {
	Body, System, Evidence string
	Rules                  []string
}

// Judge plays a model behind a Chat Completions endpoint on loopback.
type Judge struct {
	URL   string
	mu    sync.Mutex
	asked []Question
}

// NewJudge starts a Judge that gives each rule the verdict that decide returns, with the rationale "because RULE".
func NewJudge(t testing.TB, decide func(rule string, q Question) string) *Judge {
	j := new(Judge)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Messages []struct{ Content string }
			Format   struct {
				Named struct{ Schema struct{ Required []string } } `json:"json_schema"`
			} `json:"response_format"`
		}
		body, _ := io.ReadAll(r.Body)
		if json.Unmarshal(body, &request) != nil || len(request.Messages) != 2 {
			t.Errorf("the judge was sent %s", body)
			return
		}
		q := Question{
			string(body), request.Messages[0].Content, request.Messages[1].Content,
			request.Format.Named.Schema.Required,
		}
		j.mu.Lock()
		j.asked = append(j.asked, q)
		j.mu.Unlock()
		verdicts := map[string]any{}
		for _, rule := range q.Rules {
			verdict := decide(rule, q)
			if verdict == "down" {
				http.NotFound(w, r)
				return
			}
			verdicts[rule] = map[string]string{"rationale": "because " + rule, "verdict": verdict}
		}
		content, _ := json.Marshal(verdicts)
		promptTokens := shortPromptTokens
		if size := len(q.System) + len(q.Evidence); size > 4096 { // the gate checks the count of a long prompt
			promptTokens = size
		}
		fmt.Fprint(w, completion(string(content), promptTokens))
	}))
	t.Cleanup(server.Close)
	j.URL = server.URL + "/v1"
	return j
}

// Always gives one verdict: allow, deny, or down for an error.
func Always(verdict string) func(string, Question) string {
	return func(string, Question) string { return verdict }
}

// Asked returns the requests so far.
func (j *Judge) Asked() []Question {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.asked)
}

const shortPromptTokens = 70

// Completion returns a model's whole answer to a short prompt, with a content.
func Completion(content string) string { return completion(content, shortPromptTokens) }

func completion(content string, promptTokens int) string {
	quoted, _ := json.Marshal(content)
	return fmt.Sprintf(`{"model":"m-1","choices":[{"finish_reason":"stop","message":{"content":%s}}],`+
		`"usage":{"prompt_tokens":%d,"completion_tokens":9}}`, quoted, promptTokens)
}
