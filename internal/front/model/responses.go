package model

import (
	"cmp"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// responses is OpenAI's Responses. A reasoning item must come back with the item that followed it, and the
// provider may keep the history itself. So the client gets a notice for a refused call, and the provider
// gets that call back, with the refusal as its result.
type responses struct{ openAI }

const noticePrefix = "msg_tollbar_"

// refusal is what the gate keeps under a notice's id.
type refusal struct {
	Call   raw `json:"call"`
	Result raw `json:"result"`
}

func (responses) walker() history.Walker { return history.Responses }

// repairHistory puts each refused call back, and answers it where the model's turn ends.
func (responses) repairHistory(t *turn, request object) (object, error) {
	for _, container := range t.listing.containers {
		if err := t.checkNotReserved("the container", container); err != nil {
			return nil, err
		}
	}
	given, unsentResults := items(request.Get("input")), t.unsentResults
	t.unsentResults = nil
	if unsentResults == nil && !strings.Contains(string(request.Get("input")), noticePrefix) {
		return request, nil
	}
	if _, isText := strictjson.String(request.Get("input")); isText {
		given = []raw{encode(fields{"role": "user", "content": request.Get("input")})}
	}
	var input []raw
	for _, text := range given {
		item := open(text)
		if !history.IsFromModel(item) {
			input, unsentResults = append(input, unsentResults...), nil
		}
		if strings.HasPrefix(item.Text("id"), noticePrefix) {
			var r refusal
			found, err := t.loadNote(item.Text("id"), &r)
			if err != nil {
				return nil, err
			}
			text = item.Without("id").JSON()
			if found {
				text, unsentResults = r.Call, append(unsentResults, r.Result)
			} else if item.Text("type") == "item_reference" {
				continue
			}
		}
		input = append(input, text)
	}
	return request.With("input", strictjson.Join(append(input, unsentResults...))), nil
}

// judgeItem returns the call to pass on, or a message in its place.
func (t *turn) judgeItem(item object) object {
	var arguments raw
	var notice string
	kind := item.Text("type")
	namespace := item.Text("namespace")
	name := history.FullName(namespace, item.Text("name"))
	switch {
	case history.IsPatchCall(item) && t.listing.offersPatch:
		return t.judgePatch(item)
	case kind != "function_call":
		return noticeItem(t.refuseKind(kind))
	case has(item, "namespace") && string(item.Get("namespace")) != `""` &&
		(namespace == "" || !t.listing.declares(name)):
		_, notice = t.judge(item.Text("call_id"), name, nil, errors.New("no such function was offered in a namespace"))
	default:
		arguments, notice = t.judgeQuoted(item.Text("call_id"), with(item, "name", name),
			item.Text("status") == "incomplete")
	}
	if arguments != nil {
		return with(item, "arguments", string(arguments))
	}
	return t.refuseCall(item, notice)
}

// refuseCall returns the notice for a call, and keeps the call and its refusal for the provider.
func (t *turn) refuseCall(call object, notice string) object {
	output := fields{
		"type": call.Text("type") + "_output", "call_id": call.Text("call_id"), "output": strings.TrimSpace(notice),
	}
	t.round.addRefused(call, output, notice)
	result, message := encode(output), noticeItem(notice)
	t.unsentResults = append(t.unsentResults, result)
	t.note(message.Text("id"), refusal{t.keptCall(call), result})
	return message
}

func noticeItem(notice string) object {
	id := noticePrefix + strings.ToLower(rand.Text())
	part := fields{"type": "output_text", "text": notice, "annotations": []raw{}}
	return open(encode(fields{
		"type": "message", "id": id, "role": "assistant", "status": "completed", "content": []fields{part},
	}))
}

func (responses) whole(t *turn, response object) object {
	v := t.firstScreener()
	if t.screens {
		response = t.screenReasoningItems(response, newPartTexts(t.reasoningScreener()))
		t.eachText(response, func(_, text string) string { return v.expect(text) })
	}
	return t.finishResponse(response, func(_, text string) string { return v.end(text) }, t.judgeItem)
}

// screenFunc takes a text of an answer, with its item's and its part's index as its place, and returns what to show.
type screenFunc func(place, text string) string

// eachText visits the texts that finishResponse will, in the same order.
func (t *turn) eachText(response object, screenText screenFunc) {
	for i, item := range objects(response.Get("output")) {
		if t.passesItem(item) {
			t.screenItem(item, strconv.Itoa(i), screenText)
		}
	}
}

// finishResponse screens and judges a whole response, and notes what the provider stores of it.
func (t *turn) finishResponse(response object, screenText screenFunc, judge func(object) object) object {
	isStored := string(response.Get("store")) != "false"
	response = editIndexed(response.Without("output_text"), "output", func(index string, item object) object {
		if t.passesItem(item) {
			item = t.screenItem(item, index, screenText)
		} else {
			item = judge(item)
		}
		t.reserve(cmp.Or(item.Text("container_id"), open(item.Get("environment")).Text("container_id")))
		if isStored && item.Text("type") == "reasoning" {
			t.reserve(item.Text("id"))
		} else if isStored {
			t.grant(item.Text("id"))
		}
		return item
	})
	if id := response.Text("id"); id != "" && isStored {
		t.noteThread(id)
	}
	return response
}

func (t *turn) screenItem(item object, index string, screenText screenFunc) object {
	if kind := item.Text("type"); kind != "message" && kind != "agent_message" {
		return item
	}
	return editIndexed(item, "content", func(n string, part object) object {
		return t.screenPart(part, index+"/"+n, screenText)
	})
}

func (t *turn) screenPart(part object, place string, screenText screenFunc) object {
	switch {
	case part.Text("type") == "reasoning_text":
		return part
	case has(part, "text"):
		return t.withoutTokens(with(part, "text", screenText(place, part.Text("text"))), "logprobs", []raw{})
	case has(part, "refusal"):
		return with(part, "refusal", screenText(place, part.Text("refusal")))
	case has(part, "transcript"):
		return screenAudio(part, func(text string) string { return screenText(place, text) })
	}
	return part
}
