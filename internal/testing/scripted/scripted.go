// Package scripted plays a model's part from a script, over the wire formats
// of OpenAI, Anthropic and Gemini. It needs no key, and accepts any.
package scripted

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Turn is one answer of the model's.
type Turn struct {
	// Thinking comes first, and is signed. Chat Completions has no place for it.
	Thinking string
	Text     string
	Calls    []Call // several are parallel
}

// Call is a tool call. Its id is call_TURN_N, counted from 1.
type Call struct {
	Name string
	// Arguments are JSON text, "{}" if empty. They may be broken wherever the
	// format carries them as a string.
	Arguments string
}

// Format names a wire format.
type Format string

// The formats, which the end of a request's path chooses between.
const (
	Chat      Format = "chat"
	Responses Format = "responses"
	Anthropic Format = "anthropic"
	Gemini    Format = "gemini"
)

// Request is what the model was sent.
type Request struct {
	Format  Format
	URI     string
	Header  http.Header
	Body    string
	Stream  bool
	Tools   []string // the names of the tools on offer
	Results []Result // every tool result in the history
	Status  int
	Error   string // why Status is not 200
}

// Result is a tool's result as the model got it.
type Result struct {
	ID, Tool string
	Text     string // JSON, if the result was not text
}

// Model is an http.Handler that answers each request with the next turn.
// A request that it refuses uses no turn: 400 for a bad request or history,
// 410 once the script has run out, and 422 for a turn that the format cannot carry.
// Clients retry none of these.
type Model struct {
	mu       sync.Mutex
	turns    []turn
	played   int
	requests []Request
}

// New returns a model that plays the turns in order.
func New(turns ...Turn) *Model {
	m := &Model{}
	for i, t := range turns {
		next := turn{number: i + 1, thinking: t.Thinking, text: t.Text}
		if t.Thinking != "" { // 32 hex digits are also base64, in either alphabet
			next.signature = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Append(nil, i, t.Thinking)))
		}
		for j, c := range t.Calls {
			next.calls = append(next.calls,
				call{fmt.Sprintf("call_%d_%d", i+1, j+1), c.Name, cmp.Or(c.Arguments, "{}")})
		}
		m.turns = append(m.turns, next)
	}
	return m
}

// Requests returns what the model has been sent so far, refused requests too.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Remaining counts the turns that have not been played.
func (m *Model) Remaining() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.turns) - m.played
}

type turn struct {
	number                    int
	thinking, signature, text string
	calls                     []call
}

func (t turn) id(prefix string) string { return fmt.Sprintf("%s_%d", prefix, t.number) }

type call struct{ id, name, arguments string }

type format interface {
	read(body []byte, played []turn) (conversation, error)
	whole(t turn, c conversation) any
	stream(t turn, c conversation) []frame
	failure(status int, message string) any
}

func route(r *http.Request) (Format, format) {
	ends := func(suffix string) bool { return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, suffix) }
	switch {
	case ends("/chat/completions"):
		return Chat, chat{}
	case ends("/responses"):
		return Responses, responses{}
	case ends("/messages"), ends(":rawPredict"), ends(":streamRawPredict"):
		return Anthropic, anthropic{}
	case ends(":generateContent"):
		return Gemini, gemini{}
	case ends(":streamGenerateContent") && r.URL.Query().Get("alt") == "sse":
		return Gemini, gemini{streamed: true}
	}
	return "", chat{}
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	name, f := route(r)
	request := Request{Format: name, URI: r.RequestURI, Header: r.Header.Clone(), Body: string(body)}

	m.mu.Lock()
	var chunks [][]byte
	if chunks, request.Status, err = m.play(f, &request); err != nil {
		request.Error = err.Error()
		chunks, _ = encodeWhole(f.failure(request.Status, request.Error))
	}
	m.requests = append(m.requests, request)
	m.mu.Unlock()

	streams := request.Stream && err == nil
	w.Header().Set("Content-Type", "application/json")
	if streams {
		w.Header().Set("Content-Type", "text/event-stream")
	}
	w.WriteHeader(request.Status)
	for _, chunk := range chunks {
		if _, err := w.Write(chunk); err != nil {
			return
		}
		if streams {
			_ = http.NewResponseController(w).Flush()
		}
	}
}

func (m *Model) play(f format, r *Request) (chunks [][]byte, status int, err error) {
	if r.Format == "" {
		return nil, http.StatusNotFound, fmt.Errorf("the scripted model does not serve %s", r.URI)
	}
	played := m.turns[:m.played]
	c, err := f.read([]byte(r.Body), played)
	if err != nil {
		return nil, http.StatusBadRequest, err
	}
	r.Stream, r.Tools = c.stream, c.tools
	r.Results, err = c.pair()
	if err == nil && r.Format != Chat {
		err = c.checkSignatures(played)
	}
	if err != nil {
		return nil, http.StatusBadRequest, err
	}
	if m.played == len(m.turns) {
		return nil, http.StatusGone, errors.New("the script has run out")
	}
	t := m.turns[m.played]
	if c.stream {
		chunks, err = encodeStream(f.stream(t, c))
	} else {
		chunks, err = encodeWhole(f.whole(t, c))
	}
	if err != nil {
		return nil, http.StatusUnprocessableEntity, fmt.Errorf("turn %d cannot be sent in this format: %w",
			t.number, err)
	}
	m.played++
	return chunks, http.StatusOK, nil
}
