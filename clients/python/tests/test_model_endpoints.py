"""The providers' Azure and Vertex clients, and their ordinary endpoints, through `tollbar serve`."""

import contextlib
import http.server
import json
import threading
from collections.abc import Iterator
from typing import Any

import pytest
from google.oauth2.credentials import Credentials
from kit import serving, tollbar, write_policy
from test_model_proxy import BAD, GOOD, Anthropic, Chat, Gemini, Responses, proxied
from test_scripted import anthropic, genai, openai, program, types  # noqa: F401

POLICY = """
models:
  m: {url: "http://127.0.0.1:%d"}
screen:
  prompt: {secrets: deny}
"""
KEY, PLACE = "the-providers-key", "projects/p/locations/l"
BEARER = {"Authorization": ["Bearer " + KEY]}


def azure(url: str, token: str) -> Any:
    return openai.AzureOpenAI(azure_endpoint=url, api_key=token, api_version="2025-04-01-preview")


def vertex_openai(url: str, token: str) -> Any:
    return openai.OpenAI(base_url=f"{url}/v1/{PLACE}/endpoints/openapi", api_key=token)


def vertex_claude(url: str, token: str) -> Any:
    return anthropic.AnthropicVertex(base_url=url + "/v1", project_id="p", region="l", access_token=token)


def vertex(url: str, token: str) -> Any:
    credentials = Credentials(token)
    return genai.Client(
        vertexai=True, project="p", location="l", credentials=credentials, http_options={"base_url": url}
    )


def express(url: str, token: str) -> Any:
    return genai.Client(vertexai=True, api_key=token, http_options={"base_url": url})


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("kind", "connect", "path", "credential"),
    [
        (Chat, azure, "/openai/deployments/m/chat/completions?api-version=2025", {"Api-Key": [KEY]}),
        (Responses, azure, "/openai/responses?api-version=2025", {"Api-Key": [KEY]}),
        (Chat, vertex_openai, f"/v1/{PLACE}/endpoints/openapi/chat/completions", BEARER),
        (Anthropic, vertex_claude, f"/v1/{PLACE}/publishers/anthropic/models/m:", BEARER),
        (Gemini, vertex, f"/v1beta1/{PLACE}/publishers/google/models/m:", BEARER),
        (Gemini, express, "/v1beta1/publishers/google/models/m:", {"X-Goog-Api-Key": [KEY]}),
    ],
)
def test_a_clouds_client_is_guarded(
    program: str,  # noqa: F811
    kind: Any,
    connect: Any,
    path: str,
    credential: dict[str, list[str]],
    streamed: bool,
) -> None:
    calls = [{"name": "pay", "arguments": json.dumps(arguments)} for arguments in (BAD, GOOD)]
    with proxied(program, [{"thinking": "Hm.", "text": "Paying.", "calls": calls}]) as (url, token, requests):
        agent = kind(url, token, streamed)
        agent.client = connect(url, token)
        if kind is Gemini:
            agent.chat = agent.client.chats.create(
                model="m", config={"tools": [{"function_declarations": [{"name": "pay"}]}]}
            )
        agent.say("Pay.")
        assert [arguments for _, arguments in agent.ask()[1]] == [GOOD]
        (sent,) = requests()
    assert sent["URI"].startswith(path) and token not in json.dumps(sent)
    assert {name: value for name, value in sent["Header"].items() if KEY in value[0]} == credential


ANSWER = {
    "object": "list",
    "data": [{"id": "m", "embedding": [0.5]}],
    "id": "m",
    "models": [{"name": "models/m"}],
    "publisherModels": [{"name": "models/m"}],
    "input_tokens": 7,
    "totalTokens": 7,
    "embeddings": [{"values": [0.5]}],
    "predictions": [{"embeddings": {"values": [0.5]}}],
}


class Provider(http.server.BaseHTTPRequestHandler):
    """It answers each ordinary endpoint, most of them with one answer that fits them all."""

    def do_GET(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"] or 0))
        answer: dict[str, Any] = ANSWER
        if self.path.endswith("/compact"):
            answer = {"output": [*json.loads(request)["input"], {"type": "compaction", "encrypted_content": "sealed"}]}
        elif self.path.endswith(":embedContent"):
            answer = {"embedding": {"values": [0.5]}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET


@contextlib.contextmanager
def ordinary() -> Iterator[tuple[str, str]]:
    with http.server.HTTPServer(("127.0.0.1", 0), Provider) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        write_policy(POLICY % provider.server_port)
        token = tollbar("tokens", "create", "--agent", "a").split()[0]
        with serving() as url:
            yield url + "/models/m", token
        provider.shutdown()


def test_lists_counts_embeddings_and_compaction() -> None:
    def said(text: str) -> list[Any]:
        return [{"role": "user", "content": text}]

    with ordinary() as (url, token):
        gpt, claude = openai.OpenAI(base_url=url, api_key=token), anthropic.Anthropic(base_url=url, api_key=token)
        gemini = genai.Client(vertexai=False, api_key=token, http_options={"base_url": url})
        on_vertex = vertex(url, token)
        for client in (gpt, azure(url, token), claude):
            assert client.models.list().data[0].id == client.models.retrieve("m").id == "m"
        assert gemini.models.list()[0].name == on_vertex.models.list()[0].name == "models/m"

        for ask, want in [
            (lambda text: gpt.responses.input_tokens.count(model="m", input=text).input_tokens, 7),
            (lambda text: claude.beta.messages.count_tokens(model="m", messages=said(text)).input_tokens, 7),
            (
                lambda text: (
                    vertex_claude(url, token).messages.count_tokens(model="m", messages=said(text)).input_tokens
                ),
                7,
            ),
            (lambda text: gemini.models.count_tokens(model="m", contents=text).total_tokens, 7),
            (lambda text: on_vertex.models.count_tokens(model="m", contents=text).total_tokens, 7),
            (lambda text: gpt.embeddings.create(model="m", input=text).data[0].embedding, [0.5]),
            (lambda text: azure(url, token).embeddings.create(model="m", input=[text]).data[0].embedding, [0.5]),
            (lambda text: gemini.models.embed_content(model="m", contents=text).embeddings[0].values, [0.5]),
            (
                lambda text: (
                    on_vertex.models.embed_content(model="text-embedding-005", contents=text).embeddings[0].values
                ),
                [0.5],
            ),
            (
                lambda text: (
                    on_vertex.models.embed_content(model="gemini-embedding-2", contents=text).embeddings[0].values
                ),
                [0.5],
            ),
            (lambda text: gpt.responses.compact(model="m", input=said(text)).output[1].encrypted_content, "sealed"),
        ]:
            assert ask("Hello.") == want
            with pytest.raises(
                (openai.PermissionDeniedError, anthropic.PermissionDeniedError, genai.errors.ClientError),
                match="secrets",
            ):
                ask("Use sk_live_abcdefgh12345678.")
