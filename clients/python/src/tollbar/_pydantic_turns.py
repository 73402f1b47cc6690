"""Stands between Pydantic AI and a guarded agent's model, for each turn."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import ModelMessage, ModelResponse, ModelResponsePart, TextPart, ThinkingPart, ToolCallPart
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from tollbar._caller import Caller
from tollbar._decision import Refused
from tollbar._gate import Gate
from tollbar._requests import check_settings, refusal

# How the names of the settings end that add to a request as they are, or bring a provider's tools.
_OPEN_SETTINGS = ("extra_body", "_tools", "_cached_content", "_web_search_options", "_plugins")


class GuardedModel(WrapperModel):
    """Checks each request as the model gets it, and screens each answer before the run sees any of it."""

    def __init__(self, model: Model, gate: Gate, caller: Caller | None, lets_tokens_through: bool) -> None:
        super().__init__(model)
        self._gate, self._caller, self._lets_tokens_through = gate, caller, lets_tokens_through

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        _check_request(self.wrapped, model_settings, model_request_parameters)
        response = await super().request(messages, model_settings, model_request_parameters)
        return await self._screened(response, model_request_parameters)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        _check_request(self.wrapped, model_settings, model_request_parameters)
        async with super().request_stream(messages, model_settings, model_request_parameters, run_context) as stream:
            if self._lets_tokens_through:
                yield stream
                return
            async for _ in stream:  # a secret may span two fragments, so wait for them all
                pass
        response = await self._screened(stream.get(), model_request_parameters)
        yield CompletedStreamedResponse(
            response, model_request_parameters=stream.model_request_parameters, replay_events=True
        )

    async def _screened(self, response: ModelResponse, parameters: ModelRequestParameters) -> ModelResponse:
        outputs = {tool.name for tool in parameters.output_tools}
        given = [
            await self._screened_thinking(part) if isinstance(part, ThinkingPart) else part for part in response.parts
        ]
        parts = []
        for part in await self._screened_text(given):
            is_output = isinstance(part, ToolCallPart) and part.tool_name in outputs
            parts.append(await self._screened_output(part) if is_output else part)
        return replace(response, parts=parts)

    async def _screened_thinking(self, part: ThinkingPart) -> ThinkingPart:
        if _is_signed(part):
            return part
        details = part.provider_details
        if details and (raw := "".join(details.get("raw_content") or ())):  # the Responses API's, beside the summary
            shown = await self._shown(raw)
            details = details if shown == raw else {**details, "raw_content": [shown]}
        return replace(part, content=part.content and await self._shown(part.content), provider_details=details)

    async def _shown(self, text: str) -> str:
        decision = await self._gate.areply(text, caller=self._caller)
        return decision.text if decision else decision.explain()

    async def _screened_text(self, parts: list[ModelResponsePart]) -> list[ModelResponsePart]:
        """Screen an answer's texts as one. If that changes them, all that is left goes where the first one was."""
        text = "".join(part.content for part in parts if isinstance(part, TextPart))
        if not text:
            return parts
        decision = await self._gate.areply(text, caller=self._caller)
        if decision and decision.text == text:
            return parts
        first = next(i for i, part in enumerate(parts) if isinstance(part, TextPart))
        rest = [part for part in parts[first:] if not isinstance(part, TextPart)]
        return [*parts[:first], TextPart(decision.text if decision else decision.explain()), *rest]

    async def _screened_output(self, call: Any) -> Any:
        """Screen an output tool's arguments as a reply. A refusal would not fit the output's type, so it is raised."""
        text = call.args_as_json_str()
        decision = await self._gate.areply(text, caller=self._caller)
        if not decision:
            raise Refused(decision)
        return call if decision.text == text else replace(call, args=decision.text)


def _is_signed(part: ThinkingPart) -> bool:
    """Whether a signature covers the text, which must then go back unchanged. OpenAI's, Google's and xAI's do not."""
    is_summary = (part.id or "").startswith("rs_") or (part.provider_name or "").startswith(("openai", "google", "xai"))
    return bool(part.signature) and not is_summary


def _check_request(model: Model, settings: ModelSettings | None, parameters: ModelRequestParameters) -> None:
    for tool in parameters.native_tools:
        if tool.kind != "tool_search":  # which only finds function tools
            raise refusal("native tool", tool.kind)
    _check_settings(settings)
    for each in [model, *getattr(model, "models", ())]:  # a FallbackModel has several
        _check_settings(each.settings)


def _check_settings(settings: ModelSettings | None) -> None:
    check_settings({name: value for name, value in (settings or {}).items() if name.endswith(_OPEN_SETTINGS)})
