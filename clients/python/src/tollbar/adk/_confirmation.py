"""An ask as ADK's tool confirmation. The session holds its state, so another process can take the answer."""

from collections.abc import Mapping
from typing import Any

from google.adk.agents.context import Context
from google.adk.sessions.session import Session
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from tollbar._decision import Decision
from tollbar.adk._call import refusal
from tollbar.adk._internals import NODE_CONFIRMATION_PREFIX, can_pause

_APPROVAL = "tollbar/approval"


async def is_required(tool: BaseTool, arguments: dict[str, Any], context: Context) -> bool:
    """Whether the tool itself wants the user's yes."""
    try:
        return bool(await tool.check_require_confirmation(arguments, context))
    except Exception:  # the arguments are not checked yet; ADK asks again once they are
        return False


def request(tool: BaseTool, context: Context, ask: Decision | None = None) -> dict[str, Any]:
    if not can_pause(context):
        return refusal(
            "Not run: a workflow's tool node needs google-adk 2.17 to ask." if ask is None else ask.explain()
        )
    hint = f"Allow this call of {tool.name}?"
    if ask is None:
        context.request_confirmation(hint=hint)
    else:
        context.request_confirmation(hint=f"{hint} {ask.message}", payload={_APPROVAL: ask.approval})
    context.actions.skip_summarization = True
    return refusal("Not run yet: the user is being asked to confirm this call.")


def question(session: Session, answer: types.FunctionResponse) -> types.FunctionCall | None:
    """Find the call that paused for this answer. A model can write such a call, but not mark it as pausing."""
    for event in reversed(session.events):
        for call in event.get_function_calls():
            if call.id == answer.id and call.name == answer.name and call.id in (event.long_running_tool_ids or ()):
                return call
    return None


def is_confirmation(asked: types.FunctionCall) -> bool:
    return asked.name == "adk_request_confirmation" or (asked.id or "").startswith(NODE_CONFIRMATION_PREFIX)


def approval(asked: types.FunctionCall) -> str | None:
    """Read the approval from the question. The answer's own payload could name any."""
    path = (
        ("toolConfirmation", "payload")
        if asked.name == "adk_request_confirmation"
        else ("payload", "confirmation_payload")
    )
    found: object = asked.args
    for key in (*path, _APPROVAL):
        found = found.get(key) if isinstance(found, Mapping) else None
    return found if isinstance(found, str) else None
