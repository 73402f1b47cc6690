"""Each provider's own library, through `tollbar serve`, to the scripted model, which refuses an ill-formed history."""

import contextlib
import http.server
import json
import subprocess
import threading
import urllib.request

import pytest
from kit import serving, tollbar, write_policy
from test_scripted import TEXT, anthropic, genai, openai, program, types  # noqa: F401

POLICY = """
models:
  m: {url: "%s", key: the-providers-key, retries: %d}
screen:
  prompt: {secrets: deny}
  reply: {cards: redact}
tools:
  pay:
    schema: true
    rules: [{name: known, require: args.to != "mallory", message: Pay someone else.}]
"""
SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}, "amount": {"type": "integer"}}}
GOOD, BAD = {"to": 'Zoë "Z"', "amount": 12345678901234567890}, {"to": "mallory", "amount": 1}


# Each `ask` adds to the history, and returns the text, the calls as (id, arguments), and all that arrived.


class Chat:
    def __init__(self, url, token, streamed):
        self.client, self.streamed, self.history = openai.OpenAI(base_url=url, api_key=token), streamed, []

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def answer(self, ids):
        self.history += [{"role": "tool", "tool_call_id": id, "content": "paid"} for id in ids]

    def ask(self):
        request = {"model": "m", "messages": self.history, "tools": [{"type": "function", "function": {"name": "pay"}}]}
        if self.streamed:
            with self.client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
                events, answer = list(stream), stream.get_final_completion()
        else:
            events, answer = [], self.client.chat.completions.create(**request)
            openai.types.chat.ChatCompletion.model_validate(answer.to_dict())
        message = answer.choices[0].message
        calls = [(call.id, json.loads(call.function.arguments)) for call in message.tool_calls or []]
        assert answer.choices[0].finish_reason == ("tool_calls" if calls else "stop") and answer.usage.total_tokens
        assert message.role == "assistant" and {event.chunk.id for event in events if event.type == "chunk"} <= {
            answer.id
        }
        self.history.append(message.to_dict())
        self.tokens = answer.usage.prompt_tokens, answer.usage.completion_tokens
        self.outcome = getattr(events[-1].chunk if events else answer, "tollbar", None)
        assert getattr(message, "tollbar", None) == self.kept_outcome()
        return message.content, calls, [answer, *events]

    def kept_outcome(self):
        """Returns the outcome that the final message of a stream must have."""
        return self.outcome if self.streamed and self.outcome and self.outcome["outcome"] == "refused" else None


class Responses(Chat):
    previous = {}

    def answer(self, ids):
        self.history += [{"type": "function_call_output", "call_id": id, "output": "paid"} for id in ids]

    def ask(self):
        tools = [{"type": "function", "name": "pay", "parameters": SCHEMA}]
        request = {"model": "m", "input": self.history, "tools": tools, **self.previous}
        if self.streamed:
            with self.client.responses.stream(**request) as stream:
                events, answer = list(stream), stream.get_final_response()
            assert [event.sequence_number for event in events] == list(range(len(events)))
            assert (
                "".join(event.delta for event in events if event.type == "response.output_text.delta")
                == answer.output_text
            )
            assert [event.item.id for event in events if event.type.endswith("item.done")] == [
                item.id for item in answer.output
            ]
        else:
            events, answer = [], self.client.responses.create(**request)
            openai.types.responses.Response.model_validate(answer.to_dict())
        self.keep(answer)
        self.tokens, self.outcome = (
            (answer.usage.input_tokens, answer.usage.output_tokens),
            getattr(answer, "tollbar", None),
        )
        calls = [(item.call_id, json.loads(item.arguments)) for item in answer.output if item.type == "function_call"]
        return answer.output_text, calls, [answer, *events]

    def keep(self, answer):
        self.history += [item.to_dict(warnings=False) for item in answer.output]


class StoredResponses(Responses):
    def keep(self, answer):
        self.history, self.previous = [], {"previous_response_id": answer.id}


class Anthropic(Chat):
    def __init__(self, url, token, streamed):
        self.client, self.streamed, self.history = anthropic.Anthropic(base_url=url, api_key=token), streamed, []

    def answer(self, ids):
        self.say([{"type": "tool_result", "tool_use_id": id, "content": "paid"} for id in ids])

    def ask(self):
        request = {
            "model": "m",
            "max_tokens": 99,
            "messages": self.history,
            "tools": [{"name": "pay", "input_schema": SCHEMA}],
        }
        if self.streamed:
            with self.client.messages.stream(**request) as stream:
                events, answer = list(stream), stream.get_final_message()
        else:
            events, answer = [], self.client.messages.create(**request)
            anthropic.types.Message.model_validate(answer.to_dict())
        calls = [(block.id, block.input) for block in answer.content if block.type == "tool_use"]
        assert answer.stop_reason == ("tool_use" if calls else "end_turn")
        assert [event.index for event in events if event.type == "content_block_start"] in (
            [],
            list(range(len(answer.content))),
        )
        (ending,) = [event for event in events if event.type == "message_delta"] or [answer]
        self.tokens, self.outcome = (
            (answer.usage.input_tokens, answer.usage.output_tokens),
            getattr(ending, "tollbar", None),
        )
        kept = self.kept_outcome()
        assert answer.to_dict(warnings=False).get("stop_details") == (kept and {**kept, "type": "tollbar"})
        self.history.append({"role": "assistant", "content": [block.to_dict() for block in answer.content]})
        return "".join(block.text for block in answer.content if block.type == "text"), calls, [answer, *events]


class Gemini:
    """It leaves the history to the library's chat, which drops a turn that it finds invalid."""

    def __init__(self, url, token, streamed):
        self.client = genai.Client(vertexai=False, api_key=token, http_options=types.HttpOptions(base_url=url))
        self.chat = self.client.chats.create(
            model="m", config={"tools": [{"function_declarations": [{"name": "pay"}]}]}
        )
        self.streamed = streamed

    def say(self, text):
        self.next = text

    def answer(self, ids):
        self.next = [
            types.Part(function_response={"id": id, "name": "pay", "response": {"output": "paid"}}) for id in ids
        ]

    def ask(self):
        chunks = (
            list(self.chat.send_message_stream(self.next)) if self.streamed else [self.chat.send_message(self.next)]
        )
        assert (
            chunks[-1].candidates[0].finish_reason == "STOP"
            and self.chat.get_history(curated=True) == self.chat.get_history()
        )
        assert (
            not any(chunk.candidates[0].finish_reason for chunk in chunks[:-1])
            and len({c.response_id for c in chunks}) == 1
        )
        self.tokens = chunks[-1].usage_metadata.prompt_token_count, chunks[-1].usage_metadata.candidates_token_count
        self.outcome = json.loads(chunks[-1].candidates[0].finish_message or "{}").get("tollbar")
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        calls = [(call.id, call.args) for part in parts if (call := part.function_call)]
        return (
            "".join(part.text for part in parts if part.text and not part.thought),
            calls,
            [c.model_dump() for c in chunks],
        )


@contextlib.contextmanager
def proxied(program, script, retries=0):  # noqa: F811
    """Yield the base URL, a token, and a function that returns what the model was sent."""
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as model:
        print(json.dumps(script), file=model.stdin, flush=True)
        provider = model.stdout.readline().strip()
        write_policy(POLICY % (provider, retries))
        token = tollbar("tokens", "create", "--agent", "payer").strip()

        def requests():
            with urllib.request.urlopen(provider + "/requests") as response:
                return json.load(response)

        with serving() as gate:
            yield gate + "/models/m", token, requests


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("kind", [Chat, Responses, StoredResponses, Anthropic, Gemini])
def test_only_allowed_calls_arrive_and_the_conversation_goes_on(program, kind, streamed):  # noqa: F811
    turns = [[GOOD], [BAD, GOOD], [GOOD, BAD], [BAD], [BAD, BAD], []]
    script = [
        {
            "thinking": "Hm.",
            "text": "" if asked == [BAD] else TEXT + " Card 4242 4242 4242 4242.",
            "calls": [{"name": "pay", "arguments": json.dumps(arguments)} for arguments in asked],
        }
        for asked in turns
    ]
    with proxied(program, script) as (url, token, requests):
        agent = kind(url, token, streamed)
        agent.say("Pay.")
        for asked in turns:
            text, calls, arrived = agent.ask()
            assert [arguments for _, arguments in calls] == [GOOD] * asked.count(GOOD)
            assert text.count("Pay someone else.") == asked.count(BAD)
            assert asked == [BAD] or text.startswith(TEXT + " Card [redacted:cards].")
            assert "mallory" not in repr(arrived) and "4242" not in repr(arrived)
            if calls:
                agent.answer([id for id, _ in calls])
            else:
                agent.say("Go on.")

        agent.say("Use sk_live_abcdefgh12345678.")
        with pytest.raises(
            (openai.PermissionDeniedError, anthropic.PermissionDeniedError, genai.errors.ClientError), match="secrets"
        ):
            agent.ask()
        sent = requests()
    assert [request["Status"] for request in sent] == [200] * len(turns)
    assert "Pay someone else." in sent[2]["Body"] and token not in json.dumps(sent)


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("kind", [Chat, Responses, StoredResponses, Anthropic, Gemini])
def test_the_model_goes_on_after_a_refusal_within_one_request(program, kind, streamed):  # noqa: F811
    answers = [  # the text and the calls of each round, and the outcome
        ([("One.", [BAD]), ("Two.", [GOOD])], "recovered"),
        ([("", [BAD, BAD]), ("", [BAD]), ("", [GOOD])], "recovered"),
        ([("", [BAD]), ("I cannot.", [])], "recovered"),
        ([("Three.", [BAD]), ("", [BAD, GOOD])], "partial"),
        ([("", [BAD]), ("Four.", [BAD]), ("", [BAD])], "refused"),
        ([("Done.", [])], None),
    ]
    script = [
        {
            "thinking": "Hm.",
            "text": text,
            "calls": [{"name": "pay", "arguments": json.dumps(arguments)} for arguments in asked],
        }
        for rounds, _ in answers
        for text, asked in rounds
    ]
    with proxied(program, script, retries=2) as (url, token, requests):
        agent = kind(url, token, streamed)
        agent.say("Pay.")
        for rounds, outcome in answers:
            text, calls, arrived = agent.ask()
            last = rounds[-1][1]
            assert [arguments for _, arguments in calls] == [GOOD] * last.count(GOOD) and "mallory" not in repr(arrived)
            said, *notices = (text or "").replace("\n", "").split("[Tollbar stopped")
            assert said == "".join(text for text, _ in rounds) and len(notices) == last.count(BAD)
            assert agent.tokens == (10 * len(rounds), 5 * len(rounds))
            assert (agent.outcome and agent.outcome["outcome"]) == outcome
            if calls:
                agent.answer([id for id, _ in calls])
            else:
                agent.say("Go on.")
        sent = requests()
    assert [request["Error"] for request in sent] == [""] * len(script)
    if kind is StoredResponses:
        assert json.loads(sent[2]["Body"])["previous_response_id"] == "resp_2"
    else:  # the model still knows of every refusal
        assert sent[-1]["Body"].count("Pay someone else.") == sum(
            call["arguments"] == json.dumps(BAD) for t in script for call in t["calls"]
        )


@pytest.mark.parametrize("streamed", [False, True])
def test_a_card_is_masked_across_the_librarys_own_continuation(streamed):
    class Provider(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text, end = "It is 4242 4242", {"finishReason": "CONTINUATION", "continuationToken": "+/+/+w=="}
            if "continuationToken" in request:
                text, end = " 4242 4242.", {"finishReason": "STOP"}
            answer = json.dumps({"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, **end}]})
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
            self.end_headers()
            self.wfile.write((f"data: {answer}\n\n" if streamed else answer).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Provider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        write_policy(POLICY % (f"http://127.0.0.1:{provider.server_port}", 0))
        token = tollbar("tokens", "create", "--agent", "a").split()[0]
        with serving() as url, genai.Client(api_key=token, http_options={"base_url": f"{url}/models/m"}) as client:
            request = {"model": "m", "contents": "Tell."}
            models = client.models
            answers = (
                list(models.generate_content_stream(**request)) if streamed else [models.generate_content(**request)]
            )
        provider.shutdown()
    assert "".join(answer.text or "" for answer in answers) == "It is [redacted:cards]."
