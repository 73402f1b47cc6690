package recording

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// requestLog joins requests and responses into conversations. A request either repeats the history before it, or names
// one that the provider has stored.
type requestLog struct {
	all        []*Conversation
	byHistory  map[string][]*Conversation // by their digests
	byStoredID map[string]*Conversation   // by the ids of their responses, and the provider's own id for them
	summaries  map[*Conversation]summary
	unanswered *Conversation // that of the latest request
}

// summary is what a history is compared with, to see whether it repeats a conversation.
type summary struct {
	digest string // of all its prompts, calls and results
	words  []string
}

// start returns the conversation that the provider has stored under an id, or else a new one.
func (l *requestLog) start(name, place, storedID string) *Conversation {
	if l.summaries == nil {
		l.byHistory, l.byStoredID = map[string][]*Conversation{}, map[string]*Conversation{}
		l.summaries = map[*Conversation]summary{}
	}
	if c := l.byStoredID[storedID]; c != nil {
		return c
	}
	c := &Conversation{Name: name, Place: place}
	l.all = append(l.all, c)
	return c
}

// add joins a request, which has been read as a conversation of its own, to the one that it continues.
func (l *requestLog) add(read *Conversation, request object) {
	conversationID := cmp.Or(request.Text("conversation"), open(request.Get("conversation")).Text("id"))
	storedID := cmp.Or(request.Text("previous_response_id"), conversationID)
	c, repeated := l.repeatedBy(read)
	if c != nil && storedID == "" {
		c.extend(read, repeated)
	} else {
		c = l.start(read.Name, read.Place, storedID)
		c.steps, c.messages = append(c.steps, read.steps...), c.messages+read.messages
	}
	c.Caller, c.suspicion, c.isSaved = read.Caller, read.suspicion, read.isSaved
	if conversationID != "" {
		l.byStoredID[conversationID] = c
	}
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
		l.byStoredID[id] = c
	}
}

// index files a conversation under its digest, in place of the one that it had.
func (l *requestLog) index(c *Conversation) {
	digests := c.digestEachStep()
	if len(digests) == 0 {
		return
	}
	old, last := l.summaries[c].digest, digests[len(digests)-1]
	l.byHistory[old] = slices.DeleteFunc(l.byHistory[old], func(other *Conversation) bool { return other == c })
	l.byHistory[last] = append(l.byHistory[last], c)
	l.summaries[c] = summary{last, c.words()}
}

// repeatedBy returns the conversation that is the longest start of a history, or else the one that it retries, or nil.
// It also returns how many of the history's prompts, calls and results are repeated.
// Clients shorten old results, so other words do not rule out a request. They do rule out a saved conversation.
func (l *requestLog) repeatedBy(read *Conversation) (*Conversation, int) {
	digests, words := read.digestEachStep(), read.words()
	hasSameWords := func(c *Conversation) bool {
		own := l.summaries[c].words
		return len(own) <= len(words) && slices.Equal(own, words[:len(own)])
	}
	find := func(n int, accepts func(*Conversation) bool) *Conversation {
		if i := slices.IndexFunc(l.byHistory[digests[n]], accepts); i >= 0 {
			return l.byHistory[digests[n]][i]
		}
		return nil
	}
	for n := len(digests) - 2; n >= 0; n-- {
		if c := cmp.Or(find(n, hasSameWords), find(n, func(c *Conversation) bool { return !c.isSaved })); c != nil {
			return c, n + 1
		}
	}
	if !slices.ContainsFunc(read.steps, func(s step) bool { return s.is(history.Call) }) {
		return nil, 0 // many conversations open with the same words
	}
	isUnique := slices.ContainsFunc(read.steps, step.isUniqueCall)
	isRetried := func(c *Conversation) bool { return !c.endsWithModel() && (isUnique || hasSameWords(c)) }
	return find(len(digests)-1, isRetried), len(digests)
}

// extend adds what is new in a history that repeats the conversation. What was seen first stays, since a later request
// may have shortened a result or left out a tool.
func (c *Conversation) extend(read *Conversation, repeated int) {
	added := read.steps
	var tools []step
	if added[0].tools != nil {
		tools, added = added[:1], added[1:]
	}
	for range repeated {
		added = added[slices.IndexFunc(added, step.isCompared)+1:]
	}
	kept := len(c.steps)
	for !c.steps[kept-1].isCompared() { // the history has these again
		kept--
	}
	var known raw
	for _, s := range c.steps[:kept] {
		if s.tools != nil {
			known = s.tools
		}
	}
	// The request's tools hold from its answer on. They also stand for the earlier ones if those were not logged.
	answer := 0
	for i, s := range added {
		if known != nil && (s.is(history.Prompt) || s.is(history.Result)) {
			answer = i + 1
		}
	}
	if tools != nil && slices.Equal(tools[0].tools, known) {
		tools = nil
	}
	c.steps, c.messages = slices.Concat(c.steps[:kept], added[:answer], tools, added[answer:]), read.messages
}

// isCompared reports whether a step tells histories apart.
func (s step) isCompared() bool {
	return s.is(history.Prompt) || s.is(history.Call) || s.is(history.Result)
}

// isUniqueCall reports whether a step is a call whose id is long enough to be a provider's random one, and no counter.
func (s step) isUniqueCall() bool { return s.is(history.Call) && len(s.ID) >= 20 }

// digestEachStep returns a digest of the conversation up to each prompt, call and result. It leaves out the words that
// clients rewrite or shorten in a history, and all before a unique call, which they may have trimmed.
func (c *Conversation) digestEachStep() (digests []string) {
	last := string(c.Caller)
	for _, s := range c.steps {
		if s.isUniqueCall() {
			last = string(c.Caller)
		}
		if s.isCompared() {
			last = strictjson.Digest([]any{last, s.identity()})
			digests = append(digests, last)
		}
	}
	return digests
}

// words returns the text of each result and each reply.
func (c *Conversation) words() (words []string) {
	for _, s := range c.steps {
		if s.is(history.Result) {
			words = append(words, string(resultOf(s.Value)))
		} else if s.is(history.Turn) && s.Text != "" {
			words = append(words, s.Text)
		}
	}
	return words
}

// identity returns what a step has in common with its copy in a later history.
func (s step) identity() string {
	var arguments any
	if s.Kind == history.Call && len(s.Value) > 0 {
		arguments, _ = Limits.Parse(s.Value) // broken ones are all alike
	}
	return strictjson.Digest([]any{fmt.Sprint(s.Kind, s.unread), s.ID, s.Tool, s.Text, arguments})
}
