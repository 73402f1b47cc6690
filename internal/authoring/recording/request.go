package recording

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// first returns the first of some members that an object has, or nil.
func first(o object, names ...string) raw {
	for _, name := range names {
		if has(o, name) {
			return o.Get(name)
		}
	}
	return nil
}

// requestIn returns the request that a line is or wraps, with what stands beside it. It returns nil if there is none.
func requestIn(line object) object {
	isRequest := func(o object) bool {
		input := o.Get("input")
		hasInput := slices.ContainsFunc(objects(input), isMessage) || input != nil && has(o, "model")
		return o.Get("messages") != nil || has(o, "contents") || has(o, "history") || hasInput
	}
	if isRequest(line) {
		return line
	}
	if wrapped := open(first(line, "request", "body", "params")); isRequest(wrapped) {
		return slices.Concat(wrapped, line)
	}
	return nil
}

// isSentRequest tells the body of a request to a model from a whole conversation that someone has saved.
func isSentRequest(request object) bool {
	return !has(request, "id") && first(request, "model", "modelId", "contents", "input", "toolConfig") != nil
}

// answerIn returns the model's messages in a response, or in an object that has one beside its request.
func answerIn(o object) []raw {
	if response := open(o.Get("response")); response != nil {
		o = response
	}
	if body := open(o.Get("body")); body != nil && has(o, "status_code") { // a line of a batch's output
		o = body
	}
	var answer raw
	switch choices, candidates := objects(o.Get("choices")), objects(o.Get("candidates")); {
	case len(choices) > 0:
		answer = choices[0].Get("message")
	case len(candidates) > 0 && has(candidates[0], "content"):
		answer = with(open(candidates[0].Get("content")), "role", "model").JSON()
	case o.Text("role") == "assistant" && first(o, "stop_reason", "usage") != nil && has(o, "model"):
		answer = o.JSON()
	case has(open(o.Get("output")), "message"):
		answer = open(o.Get("output")).Get("message")
	case !has(o, "type"):
		answer = o.Get("output")
	}
	if !slices.ContainsFunc(objects(answer), isMessage) {
		return nil
	}
	return items(answer)
}

// addRequest adds a request's tools and history, and the answer beside them.
func (c *Conversation) addRequest(request object) {
	if tools := toolsIn(request); tools != nil {
		c.steps = append(c.steps, step{tools: tools})
	}
	messages := first(request, "messages", "contents", "input", "history")
	if strictjson.Kind(messages) == "a string" && !has(request, "messages") {
		messages = encode([]fields{{"role": "user", "content": messages}})
	}
	list, err := Limits.Array(messages)
	if has(request, "contents") && open(messages) != nil {
		list, err = items(messages), nil
	}
	if err != nil {
		c.messages, c.err = 1, fmt.Errorf("in the messages, %w", err)
		return
	}
	c.addMessages(c.Place, list)
	// An answer beside a history that ends with the model's turn only repeats that.
	if answer := answerIn(request); !c.endsWithModel() && answer != nil {
		c.addMessages(c.Place, answer)
	} else if !c.endsWithModel() {
		c.err = cmp.Or(c.err, checkBeside(request, answerKeys))
	}
	c.suspicion = cmp.Or(checkBeside(request, answerKeys), checkBeside(request, callListKeys))
}

func (c *Conversation) endsWithModel() bool {
	n := len(c.steps)
	return n > 0 && (c.steps[n-1].is(history.Turn) || c.steps[n-1].is(history.Call))
}

// toolsIn returns a request's definitions in a form that the gate reads, or nil.
func toolsIn(request object) raw {
	var tools []raw
	for _, tool := range objects(open(request.Get("toolConfig")).Get("tools")) {
		if spec := open(tool.Get("toolSpec")); spec != nil { // Bedrock's
			schema := first(open(spec.Get("inputSchema")), "json")
			tools = append(tools, with(spec.Without("inputSchema"), "input_schema", schema).JSON())
		}
	}
	if tools != nil {
		return strictjson.Join(tools)
	}
	given := first(slices.Concat(request, open(request.Get("config"))), "tools")
	if given == nil || !has(request, "contents") {
		return given
	}
	parsed, _ := Limits.Parse(given) // the whole line has been parsed
	return strictjson.Encode(withoutNulls(parsed))
}

// withoutNulls removes the members that are null, which Gemini's Python SDK writes for each that is not set.
func withoutNulls(value any) any {
	list, _ := value.([]any)
	for _, item := range list {
		withoutNulls(item)
	}
	members, _ := value.(map[string]any)
	maps.DeleteFunc(members, func(_ string, member any) bool { return withoutNulls(member) == nil })
	return value
}

// requestLog joins requests and responses into conversations. Each request repeats the history before it, so it takes
// the place of the conversation that it continues.
type requestLog struct {
	all        []*Conversation
	byHistory  map[string][]*Conversation // by the last of their digests
	byResponse map[string]*Conversation   // by the id of their last response
	digests    map[*Conversation]string
	unanswered *Conversation // that of the latest request
}

// start returns the conversation that ended with a stored response, or else a new one.
func (l *requestLog) start(name, place, previous string) *Conversation {
	if l.digests == nil {
		l.byHistory, l.byResponse = map[string][]*Conversation{}, map[string]*Conversation{}
		l.digests = map[*Conversation]string{}
	}
	if c := l.byResponse[previous]; c != nil {
		return c
	}
	c := &Conversation{Name: name, Place: place}
	l.all = append(l.all, c)
	return c
}

func (l *requestLog) add(read *Conversation, request object) {
	c := l.repeatedBy(read)
	if c != nil {
		c.steps, c.messages = nil, 0
	} else {
		c = l.start(read.Name, read.Place, request.Text("previous_response_id"))
	}
	c.steps, c.messages = append(c.steps, read.steps...), c.messages+read.messages
	c.Caller, c.suspicion = read.Caller, read.suspicion
	l.noteAnswer(c, open(request.Get("response")).Text("id"))
	l.index(c)
	if !c.endsWithModel() {
		l.unanswered = c
	}
}

// noteAnswer notes that a conversation has grown, by a response that may have an id.
func (l *requestLog) noteAnswer(c *Conversation, id string) {
	l.unanswered = nil
	if id != "" {
		l.byResponse[id] = c
	}
}

// index files a conversation under the digest of its latest request.
func (l *requestLog) index(c *Conversation) {
	if digests := c.digestEachStep(); len(digests) > 0 {
		last := digests[len(digests)-1]
		l.digests[c], l.byHistory[last] = last, append(l.byHistory[last], c)
	}
}

// repeatedBy returns the conversation whose latest request is the longest start of a history, or nil.
func (l *requestLog) repeatedBy(read *Conversation) *Conversation {
	digests := read.digestEachStep()
	for n := len(digests) - 2; n >= 0; n-- {
		for _, c := range l.byHistory[digests[n]] {
			if l.digests[c] != digests[n] {
				continue
			}
			// Two conversations may open alike, and have been answered differently.
			own := c.digestEachStep()
			if len(own) <= len(digests) && own[len(own)-1] == digests[len(own)-1] {
				return c
			}
		}
	}
	return nil
}

// digestEachStep returns a digest of the conversation up to each prompt, call and result. It leaves out what clients
// rewrite or shorten in a history.
func (c *Conversation) digestEachStep() (digests []string) {
	last := string(c.Caller)
	for _, s := range c.steps {
		if s.is(history.Prompt) || s.is(history.Call) || s.is(history.Result) {
			last = strictjson.Digest([]any{last, s.identity()})
			digests = append(digests, last)
		}
	}
	return digests
}

// identity returns what a step has in common with its copy in a later history.
func (s step) identity() string {
	var arguments any
	if s.Kind == history.Call && len(s.Value) > 0 {
		arguments, _ = Limits.Parse(s.Value) // broken ones are all alike
	}
	return strictjson.Digest([]any{fmt.Sprint(s.Kind, s.unread), s.ID, s.Tool, s.Text, arguments})
}
