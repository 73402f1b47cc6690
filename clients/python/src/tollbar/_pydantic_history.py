"""Reads a Pydantic AI run's history and output types, and keeps notes in that history."""

import hashlib
import json
from itertools import takewhile
from typing import Any, get_args

from pydantic_ai import RunContext, ToolOutput
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, ToolReturnPart, UserPromptPart

# The key, in a response's metadata, of a note for each of its deferred calls. Another process may resume the run.
_NOTES = "tollbar/deferred"
# The key of a random id for each call that paused itself after it was allowed, and so needs another yes.
_PAUSES = "tollbar/pauses"


def last_response(ctx: RunContext[Any]) -> ModelResponse | None:
    return next((message for message in reversed(ctx.messages) if isinstance(message, ModelResponse)), None)


def note(ctx: RunContext[Any], fields: dict[str, Any], key: str = _NOTES) -> None:
    """Keep a note on the running call. The metadata is copied, since an earlier run's history may share it."""
    response = last_response(ctx)
    if response is not None:
        metadata = response.metadata or {}
        response.metadata = {**metadata, key: {**metadata.get(key, {}), ctx.tool_call_id: fields}}


def note_of(response: ModelResponse | None, call_id: str | None, key: str = _NOTES) -> dict[str, Any]:
    metadata = response.metadata if response else None
    return dict((metadata or {}).get(key, {}).get(call_id, {}))


def note_own_pause(ctx: RunContext[Any], event: str) -> None:
    """Note the id of the allowed call whose tool has paused. It also gives the call's next yes a nonce of its own."""
    note(ctx, {"id": event}, _PAUSES)


def nonce_of_yes(ctx: RunContext[Any]) -> str | None:
    """Identify the app's yes to the running call, in any process.

    Some providers reuse ids, so the response's time counts.
    """
    response = last_response(ctx)
    if not ctx.tool_call_approved or response is None:
        return None
    pause = note_of(response, ctx.tool_call_id, _PAUSES)
    arguments = [call.args_as_dict() for call in response.tool_calls if call.tool_call_id == ctx.tool_call_id]
    identity = [int(response.timestamp.timestamp() * 1000), ctx.tool_name, ctx.tool_call_id, arguments, pause]
    return hashlib.sha256(json.dumps(identity, sort_keys=True, default=str).encode()).hexdigest()


def output_members(ctx: RunContext[Any]) -> list[Any]:
    """List the types and functions in the agent's `output_type`. Pydantic AI does not show a run's own."""
    return _members(ctx.agent.output_type) if ctx.agent is not None else []


def _members(output_type: object) -> list[Any]:
    if isinstance(output_type, ToolOutput):
        return _members(output_type.output)
    inner = output_type if isinstance(output_type, (list, tuple)) else get_args(output_type)
    return [member for each in inner for member in _members(each)] or [output_type]


def new_prompts(history: list[ModelMessage], given: object) -> list[UserPromptPart]:
    """Find the prompts at the end of a history.

    One beside a result may be the tool's content, unless the run was given it.
    """
    prompts: list[UserPromptPart] = []
    for request in takewhile(lambda message: isinstance(message, ModelRequest), reversed(history)):
        has_result = any(isinstance(part, ToolReturnPart) for part in request.parts)
        found = [part for part in request.parts if isinstance(part, UserPromptPart)]
        prompts[:0] = [part for part in found if not has_result or part.content == given]
    return prompts
