package recording

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file rewrites the parts of Bedrock, the Vercel AI SDK and OpenTelemetry as Anthropic's blocks.

var (
	// inertType matches the parts that hold no call, and no words of the user.
	inertType = lazy.Regexp(`^((input_|reasoning-)?(image|audio|video|file)([-_].+)?|media|blob|uri|document|refusal|` +
		`(redacted[-_])?(thinking|reasoning)|source(-url|-document)?|data-.+|tool[-_]approval[-_].+|custom|` +
		`tool_reference|compaction|fallback|container_upload)$`)
	// inertMembers are such parts in Bedrock, where a part has one member and no type.
	inertMembers = []string{"image", "video", "audio", "cachePoint", "reasoningContent", "citationsContent"}
	// outputTypes are those in which the Vercel AI SDK wraps a result.
	outputTypes  = []string{"text", "json", "content", "error-text", "error-json", "execution-denied"}
	hostedCall   = lazy.Regexp(`^(server|mcp)_tool_(use|call)$`)
	hostedResult = lazy.Regexp(`_tool_result$|^server_tool_call_response$`)
)

func isTextType(kind string) bool {
	return kind == "text" || kind == "input_text" || kind == "output_text"
}

func isText(part object) bool {
	_, hasText := strictjson.String(part.Get("text"))
	return hasText && (len(part) == 1 || isTextType(part.Text("type")))
}

func isInert(part object) bool {
	if kind := part.Text("type"); kind != "" {
		return inertType().MatchString(kind)
	}
	return len(part) == 1 && slices.Contains(inertMembers, part[0].Name)
}

func isResultPart(part object) bool {
	kinds := []string{"tool-result", "tool_result", "tool_call_response", "tool-approval-response"}
	return slices.Contains(kinds, part.Text("type")) || has(part, "toolResult")
}

// blocks collects the parts of one message.
type blocks struct {
	role    string
	content []raw
	results []raw // those that stand in their calls' parts, until the model's step ends
	steps   []step
}

// readParts reads the parts of a message.
func readParts(role string, parts []raw) ([]step, error) {
	b := blocks{role: role}
	hasSteps := slices.ContainsFunc(parts, func(part raw) bool { return open(part).Text("type") == "step-start" })
	for _, part := range parts {
		if err := b.add(part); err != nil {
			return nil, err
		}
		if !hasSteps && b.results != nil {
			b.endStep()
		}
	}
	b.endStep()
	return b.steps, nil
}

func (b *blocks) endStep() {
	message := with(nil, "role", b.role).With("content", strictjson.Join(append(b.content, b.results...)))
	b.steps = append(b.steps, walk(history.Anthropic, "messages", message)...)
	b.content, b.results = nil, nil
}

func (b *blocks) add(text raw) error {
	part := open(text)
	kind := part.Text("type")
	switch {
	case text[0] == '"':
		b.addText(text)
	case part == nil:
		return fmt.Errorf("the content has %s, which is neither text nor a part", strictjson.Kind(text))
	case has(part, "text") && kind == "", isTextType(kind):
		b.addText(first(part, "text", "content"))
		return checkMembers(part, "text", "content")
	case kind == "tool_use", kind == "tool_result":
		b.content = append(b.content, text)
	case kind == "document", kind == "search_result":
		rest, _ := history.SplitMedia(strictjson.Join([]raw{text}))
		b.steps = append(b.steps, attachment(string(rest)))
	case has(part, "state") && (kind == "dynamic-tool" || strings.HasPrefix(kind, "tool-")):
		// The type has the tool's name in it, so it may look like any of those below.
		b.addInvocation(part, strings.TrimPrefix(kind, "tool-"))
	case isInert(part):
	case hostedCall().MatchString(kind), kind == "tool-call" && isByProvider(part):
		b.steps = append(b.steps, step{unread: errHosted(kind)})
	case hostedResult().MatchString(kind):
		b.steps = append(b.steps, attachment(string(text)))
	case kind == "tool_call":
		b.addCall(part.Get("id"), part.Get("name"), part.Get("arguments"))
	case kind == "tool_call_response":
		b.content = append(b.content, resultBlock(part.Get("id"), first(part, "response", "result"), false))
	case kind == "":
		return b.addBedrock(part)
	default:
		return b.addVercel(part)
	}
	return nil
}

func (b *blocks) addText(text raw) {
	if len(text) > len(`""`) {
		b.content = append(b.content, history.TextBlock(text).JSON())
	}
}

// addCall adds a call. Arguments that are in a string are decoded once.
func (b *blocks) addCall(id, name, arguments raw) {
	if text, isText := strictjson.String(arguments); isText && Limits.Check([]byte(text)) == nil {
		arguments = raw(text)
	}
	block := open(encode(fields{"type": "tool_use", "id": id, "name": name}))
	if !strictjson.IsAbsent(arguments) && string(arguments) != `""` {
		block = block.With("input", arguments)
	}
	b.content = append(b.content, block.JSON())
}

func resultBlock(id, content raw, hasFailed bool) raw {
	return encode(fields{"type": "tool_result", "tool_use_id": id, "content": content, "is_error": hasFailed})
}

func (b *blocks) addBedrock(part object) error {
	call, result := open(part.Get("toolUse")), open(part.Get("toolResult"))
	switch {
	case call.Text("type") == "server_tool_use":
		b.steps = append(b.steps, step{unread: errHosted("server_tool_use")})
	case call != nil:
		b.addCall(call.Get("toolUseId"), call.Get("name"), call.Get("input"))
	case result != nil:
		content := result.Get("content")
		if parts := objects(content); len(parts) == 1 && has(parts[0], "json") {
			content = parts[0].Get("json")
		}
		b.content = append(b.content, resultBlock(result.Get("toolUseId"), content, result.Text("status") == "error"))
	case has(part, "guardContent"):
		b.addGuarded(open(open(part.Get("guardContent")).Get("text")))
	case has(part, "document"):
		source := open(open(part.Get("document")).Get("source"))
		b.steps = append(b.steps, attachment(string(first(source, "text", "content"))))
	case has(part, "searchResult"):
		b.steps = append(b.steps, attachment(string(part.Get("searchResult"))))
	case len(part) > 0:
		return fmt.Errorf("a part with the field %.40q and no type is not read", part[0].Name)
	}
	return nil
}

// addGuarded adds a text that Bedrock's guardrails assess. It is the user's, unless it is marked as a source.
func (b *blocks) addGuarded(guarded object) {
	if strings.Contains(string(guarded.Get("qualifiers")), "grounding_source") {
		b.steps = append(b.steps, attachment(guarded.Text("text")))
		return
	}
	b.addText(guarded.Get("text"))
}

func isByProvider(part object) bool { return string(part.Get("providerExecuted")) == "true" }

// addVercel adds a part of a model message or a UI message. Version 4 has args and result for input and output.
func (b *blocks) addVercel(part object) error {
	kind, id := part.Text("type"), part.Get("toolCallId")
	switch {
	case kind == "step-start":
		b.endStep()
	case kind == "steering-message":
		b.endStep()
		steps, err := readMessage(encode(fields{"role": "user", "parts": part.Get("parts")}))
		b.steps = append(b.steps, steps...)
		return err
	case kind == "tool-invocation" && has(part, "toolInvocation"):
		b.addInvocation(open(part.Get("toolInvocation")), "")
	case kind == "tool-call":
		b.addCall(id, part.Get("toolName"), first(part, "input", "args"))
	case kind == "tool-result":
		value, hasFailed := first(part, "output", "result"), string(part.Get("isError")) == "true"
		output := open(part.Get("output"))
		isWrapper := output.Get("value") != nil || output.Text("type") == "execution-denied"
		if isWrapper && slices.Contains(outputTypes, output.Text("type")) {
			value = first(output, "value", "reason")
			hasFailed = strings.HasPrefix(output.Text("type"), "error-") || output.Text("type") == "execution-denied"
		}
		b.content = append(b.content, resultBlock(id, value, hasFailed))
	default:
		return fmt.Errorf("a part of type %.40q is not read", kind)
	}
	return nil
}

// addInvocation adds the part of a UI message that has both a call and its result.
func (b *blocks) addInvocation(part object, name string) {
	id, state := part.Get("toolCallId"), part.Text("state")
	if state == "input-streaming" || state == "partial-call" { // the model never finished it
		return
	}
	if isByProvider(part) {
		b.steps = append(b.steps, step{unread: errHosted(part.Text("type"))}, attachment(string(part.Get("output"))))
		return
	}
	b.addCall(id, encode(cmp.Or(part.Text("toolName"), name)), first(part, "input", "args", "rawInput"))
	hasFailed := state == "output-error" || state == "output-denied"
	if hasFailed || state == "result" || state == "output-available" && string(part.Get("preliminary")) != "true" {
		b.results = append(b.results, resultBlock(id, first(part, "output", "result", "errorText"), hasFailed))
	}
}

// invocationParts returns the parts of a UI message that is too old to have any.
func invocationParts(message object) (parts []raw) {
	lastStep := ""
	for _, invocation := range objects(message.Get("toolInvocations")) {
		if number := string(invocation.Get("step")); number != lastStep {
			parts, lastStep = append(parts, encode(fields{"type": "step-start"})), number
		}
		parts = append(parts, encode(fields{"type": "tool-invocation", "toolInvocation": invocation.JSON()}))
	}
	return append(parts, encode(message.Text("content")))
}
