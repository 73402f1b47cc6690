"""Tools that reach an ADK model by another way than the agent's list, and replies that are spoken."""

import asyncio

import pytest
from shop import CARD
from shop import gate as gate  # a fixture
from test_adk_paths import assert_refused

# isort: split
from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types
from tollbar.adk import TollbarPlugin
from tollbar.testing import ScriptedModel, play


class Configured(ScriptedModel):
    """Has the field under which ADK's OpenAI class takes more of a request."""

    extra_request_args: dict = {}


def with_body(body):
    return types.GenerateContentConfig(http_options=types.HttpOptions(extra_body=body))


@pytest.mark.parametrize(
    "config",
    [with_body({"tools": [{"googleSearch": {}}]}), types.GenerateContentConfig(cached_content="cachedContents/1")],
)
def test_a_config_that_could_bring_a_tool_is_refused(gate, config):
    agent = LlmAgent(name="a", model=ScriptedModel(), generate_content_config=config)
    assert_refused("could declare or run a tool", play, agent, "Hello.", plugins=[TollbarPlugin(gate)])
    assert not agent.model.requests


def test_a_model_that_could_bring_a_tool_is_refused(gate):
    model = Configured()
    model.extra_request_args = {"multi_agent": {"enabled": True}}
    assert_refused(
        "could declare or run a tool", play, LlmAgent(name="a", model=model), "Hello.", plugins=[TollbarPlugin(gate)]
    )


def test_other_settings_pass(gate):
    agent = LlmAgent(name="a", model=ScriptedModel(), generate_content_config=with_body({"serviceTier": "flex"}))
    assert play(agent, "Hello.", plugins=[TollbarPlugin(gate)]) == ["Done."]


@pytest.mark.parametrize("text, shown, has_audio", [("Fine.", "Fine.", True), (CARD, "[redacted:cards]", False)])
def test_a_transcript_is_screened(gate, text, shown, has_audio):
    class Speaking(ScriptedModel):
        async def generate_content_async(self, llm_request, stream=False):
            audio = types.Part(inline_data=types.Blob(mime_type="audio/wav", data=b"sound"))
            parts = [audio, types.Part(audio_transcription=types.Transcription(text=text))]
            yield LlmResponse(content=types.Content(role="model", parts=parts))

    runner = InMemoryRunner(
        app=App(name="app", root_agent=LlmAgent(name="a", model=Speaking()), plugins=[TollbarPlugin(gate)])
    )
    parts = asyncio.run(runner.run_debug("Hello.", quiet=True))[-1].content.parts
    assert [part.audio_transcription.text for part in parts if part.audio_transcription] == [shown]
    assert any(part.inline_data for part in parts) == has_audio
