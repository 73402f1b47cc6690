"""Tests a Google ADK agent's guardrails with no model and no key. It needs the extra `adk`."""

import asyncio
import copy
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.apps import App
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.runners import InMemoryRunner
from google.genai import types
from pydantic import Field, PrivateAttr

__all__ = ["ScriptedModel", "call", "play"]

_Step = str | types.FunctionCall
_CHUNK = 8


def call(tool: str, /, **arguments: Any) -> types.FunctionCall:
    """A call for a ScriptedModel to make."""
    return types.FunctionCall(name=tool, args=arguments)


class ScriptedModel(BaseLlm):
    """Takes one turn each time that it is asked, whatever it is told. After the last, it says "Done."

    A turn is a text, a `call`, or a list of those, whose calls run in parallel.
    """

    requests: list[LlmRequest] = Field(default_factory=list)
    """The `contents` and `config` that it was sent, each time."""

    _turns: deque[list[_Step]] = PrivateAttr()

    def __init__(self, *turns: _Step | Sequence[_Step]) -> None:
        super().__init__(model="scripted")
        self._turns = deque([turn] if isinstance(turn, _Step) else list(turn) for turn in turns)

    @property
    def results(self) -> list[dict[str, Any]]:
        """The results and refusals in the conversation, as it last saw that."""
        parts = [part for request in self.requests[-1:] for content in request.contents for part in content.parts or ()]
        return [part.function_response.response or {} for part in parts if part.function_response]

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        self.requests.append(
            LlmRequest(contents=copy.deepcopy(llm_request.contents), config=copy.deepcopy(llm_request.config))
        )
        turn = copy.deepcopy(self._turns.popleft()) if self._turns else ["Done."]
        parts = [types.Part(text=step) if isinstance(step, str) else types.Part(function_call=step) for step in turn]
        text = "".join(part.text or "" for part in parts) if stream else ""
        for start in range(0, len(text), _CHUNK):
            yield LlmResponse(content=types.ModelContent(text[start : start + _CHUNK]), partial=True)
        usage = types.GenerateContentResponseUsageMetadata(
            prompt_token_count=0, candidates_token_count=0
        )  # or ADK warns
        yield LlmResponse(content=types.Content(role="model", parts=parts), usage_metadata=usage)


def play(app: App | BaseAgent, *messages: str, plugins: Sequence[BasePlugin] = (), user: str = "user") -> list[str]:
    """Send each message in one new session of a real Runner, and return the texts that the user sees."""
    if isinstance(app, App):
        whole = app.model_copy(update={"plugins": [*app.plugins, *plugins]})
    else:
        whole = App(name="play", root_agent=app, plugins=list(plugins))

    async def converse() -> list[str]:
        texts: list[str] = []
        async with InMemoryRunner(app=whole) as runner:
            session = await runner.session_service.create_session(app_name=whole.name, user_id=user)
            for message in messages:
                content = types.Content(role="user", parts=[types.Part(text=message)])
                async for event in runner.run_async(user_id=user, session_id=session.id, new_message=content):
                    parts = event.content.parts if event.content else None
                    texts += [part.text for part in parts or () if part.text and not part.thought]
        return texts

    return asyncio.run(converse())
