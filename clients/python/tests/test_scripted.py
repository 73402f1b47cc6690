"""The scripted model, as each provider's own library reads it."""

import json
import shutil
import subprocess
import urllib.request

import pytest
from kit import OUTER_ENVIRONMENT, ROOT, missing

try:
    import anthropic
    import openai
    from google import genai
    from google.genai import types
except ImportError as error:
    missing(f"the Python package {error.name}")

TEXT = "Paying both, é 世界 😀."
CALLS = [("pay", {"to": "Zoë", "amount": 12345678901234567890}), ("pay", {"to": 'a"b', "tags": [1.5, None]})]
SCRIPT = [
    {"thinking": "Two payments.", "text": TEXT, "calls": [{"name": n, "arguments": json.dumps(a)} for n, a in CALLS]},
    {"thinking": "Both went through.", "text": "All done."},
]
SCHEMA = {"type": "object", "properties": {}}
HELLO = {"role": "user", "content": "Pay."}


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    if not shutil.which("go"):
        missing("Go")
    path = tmp_path_factory.mktemp("scripted") / "scriptedmodel"
    subprocess.run(
        ["go", "build", "-o", path, "./internal/testing/testkit/scriptedmodel"],
        cwd=ROOT,
        env=OUTER_ENVIRONMENT,
        check=True,
    )
    return path


@pytest.fixture
def url(program):
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        print(json.dumps(SCRIPT), file=server.stdin, flush=True)
        yield server.stdout.readline().strip()


# Each `ask` returns the text, the calls as (id, name, arguments), and the model's part of the history.


class Chat:
    hello, empty = HELLO, {"role": "assistant", "content": ""}

    def __init__(self, url):
        self.client = openai.OpenAI(base_url=url + "/v1", api_key="dummy")

    def ask(self, history, streamed):
        request = {"model": "m", "messages": history, "tools": [{"type": "function", "function": {"name": "pay"}}]}
        if streamed:
            with self.client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
                assert sum(event.type == "content.delta" for event in stream) > 2
                answer = stream.get_final_completion()
        else:
            answer = self.client.chat.completions.create(**request)
            openai.types.chat.ChatCompletion.model_validate(answer.to_dict())
        message = answer.choices[0].message
        calls = [
            (call.id, call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []
        ]
        assert answer.choices[0].finish_reason == ("tool_calls" if calls else "stop") and answer.usage.total_tokens
        return message.content, calls, [message.to_dict()]

    def results(self, ids):
        return [{"role": "tool", "tool_call_id": id, "content": "paid"} for id in ids]


class Responses(Chat):
    def ask(self, history, streamed):
        request = {"model": "m", "input": history, "tools": [{"type": "function", "name": "pay", "parameters": SCHEMA}]}
        if streamed:
            with self.client.responses.stream(**request) as stream:
                events = list(stream)
                answer = stream.get_final_response()
            assert [event.sequence_number for event in events] == list(range(len(events)))
            for item in answer.output[1:]:
                deltas = [event.delta for event in events if event.type.endswith(".delta") and event.item_id == item.id]
                assert len(deltas) > 2 and "".join(deltas) == (
                    answer.output_text if item.type == "message" else item.arguments
                )
        else:
            answer = self.client.responses.create(**request)
            openai.types.responses.Response.model_validate(answer.to_dict())
        calls = [
            (item.call_id, item.name, json.loads(item.arguments))
            for item in answer.output
            if item.type == "function_call"
        ]
        return answer.output_text, calls, [item.to_dict(warnings=False) for item in answer.output]

    def results(self, ids):
        return [{"type": "function_call_output", "call_id": id, "output": "paid"} for id in ids]

    def spoil(self, said, how):
        if how == "changed":
            said[0]["encrypted_content"] += "A"
        else:
            del said[0]


class Anthropic:
    hello, empty = HELLO, {"role": "assistant", "content": []}

    def __init__(self, url):
        self.client = anthropic.Anthropic(base_url=url, api_key="dummy")

    def ask(self, history, streamed):
        request = {
            "model": "m",
            "max_tokens": 99,
            "messages": history,
            "tools": [{"name": "pay", "input_schema": SCHEMA}],
        }
        if streamed:
            with self.client.messages.stream(**request) as stream:
                assert len(list(stream.text_stream)) > 2
                answer = stream.get_final_message()
        else:
            answer = self.client.messages.create(**request)
            anthropic.types.Message.model_validate(answer.to_dict())
        calls = [(block.id, block.name, block.input) for block in answer.content if block.type == "tool_use"]
        assert answer.stop_reason == ("tool_use" if calls else "end_turn")
        return (
            answer.content[1].text,
            calls,
            [{"role": "assistant", "content": [block.to_dict() for block in answer.content]}],
        )

    def results(self, ids):
        return [
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "paid"} for id in ids]}
        ]

    def spoil(self, said, how):
        if how == "changed":
            said[0]["content"][0]["thinking"] += "!"
        else:
            del said[0]["content"][0]


class Gemini:
    hello, empty = {"role": "user", "parts": [{"text": "Pay."}]}, {"role": "model", "parts": [{"text": ""}]}

    def __init__(self, url):
        self.client = genai.Client(vertexai=False, api_key="dummy", http_options=types.HttpOptions(base_url=url))

    def ask(self, history, streamed):
        request = {
            "model": "m",
            "contents": history,
            "config": {"tools": [{"function_declarations": [{"name": "pay"}]}]},
        }
        models = self.client.models
        chunks = list(models.generate_content_stream(**request)) if streamed else [models.generate_content(**request)]
        assert (len(chunks) > 2) == streamed and chunks[-1].candidates[0].finish_reason == "STOP"
        said = [chunk.candidates[0].content for chunk in chunks]
        parts = [part for content in said for part in content.parts]
        calls = [(call.id, call.name, call.args) for part in parts if (call := part.function_call)]
        assert [bool(part.thought_signature) for part in parts if part.function_call] in ([True, False], [])
        return "".join(part.text for part in parts if part.text and not part.thought), calls, said

    def results(self, ids):
        parts = [{"function_response": {"id": id, "name": "pay", "response": {"output": "paid"}}} for id in ids]
        return [{"role": "user", "parts": parts}]

    def spoil(self, said, how):
        said[-1].parts[-2].thought_signature = b"other" if how == "changed" else None


FORMATS = [Chat, Responses, Anthropic, Gemini]


def refused(api, history, why):
    with pytest.raises(
        (openai.APIStatusError, anthropic.APIStatusError, genai.errors.ClientError), match=why
    ) as caught:
        api.ask(history, streamed=False)
    return getattr(caught.value, "status_code", None) or caught.value.code


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", FORMATS)
def test_a_conversation(url, kind, streamed):
    api = kind(url)
    text, calls, said = api.ask([api.hello], streamed)
    assert text == TEXT and [call[1:] for call in calls] == CALLS
    history = [api.hello, *said, *api.results([call[0] for call in calls])]
    text, calls, said = api.ask(history, streamed)
    assert (text, calls) == ("All done.", [])
    assert refused(api, [*history, *said, api.hello], "run out") == 410

    with urllib.request.urlopen(url + "/requests") as response:
        _, second, _ = json.load(response)
    assert (second["Tools"], second["Stream"]) == (["pay"], streamed)
    assert [(result["Tool"], "paid" in result["Text"]) for result in second["Results"]] == [("pay", True)] * 2


@pytest.mark.parametrize("kind", FORMATS)
def test_ill_formed_histories(url, kind):
    api = kind(url)
    _, calls, said = api.ask([api.hello], streamed=False)
    ids = [call[0] for call in calls]
    assert refused(api, [api.hello, *said, *api.results(ids[:1])], "has no result") == 400
    assert refused(api, [api.hello, *said, api.hello, *api.results(ids)], "has no result") == 400
    assert refused(api, [api.hello, *api.results(ids)], "has no call") == 400
    assert refused(api, [api.hello, api.empty, api.hello], "empty") == 400
    assert api.ask([api.hello, *said, *api.results(ids)], streamed=False)[0] == "All done."


@pytest.mark.parametrize("how", ["changed", "missing"])
@pytest.mark.parametrize("kind", [Responses, Anthropic, Gemini])
def test_thinking_must_come_back(url, kind, how):
    api = kind(url)
    _, calls, said = api.ask([api.hello], streamed=True)
    api.spoil(said, how)
    assert refused(api, [api.hello, *said, *api.results([call[0] for call in calls])], "signature") == 400
