"""An allowed call, from its decision to its result."""

import logging
from contextvars import ContextVar
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.context import Context
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.plugins.plugin_manager import PluginManager
from google.adk.tools.base_tool import BaseTool

from tollbar import _json
from tollbar._caller import Caller, permit
from tollbar._decision import Decision
from tollbar._gate import Gate, paused

log = logging.getLogger("tollbar")

# ADK runs a call's callbacks and its tool in one task, and copies that task's context to threads and nested runs.
_running: ContextVar["Call | None"] = ContextVar("tollbar.adk.call", default=None)


def refusal(message: str) -> dict[str, Any]:
    return {"status": "refused", "message": message}


class Call:
    def __init__(self, gate: Gate, decision: Decision, caller: Caller, tool: BaseTool, context: Context) -> None:
        self.caller, self.tool, self.context = caller, tool, context
        self.judged = _json.plain(decision.arguments)
        self.is_open = False
        self._gate, self._decision = gate, decision

    def begin(self) -> None:
        self._outer = _running.get(), permit.get()
        self.is_open = True
        _running.set(self)
        permit.set(self._decision.permit)

    async def end(self, result: object, *, error: bool = False, is_unclear: bool = False) -> Decision:
        self.is_open = False
        _running.set(self._outer[0])
        permit.set(self._outer[1])
        if self._is_paused() and not isinstance(result, BaseException):
            return await self._gate._asend(paused(self._decision, result))
        return await self._gate.areport(self._decision, result, error=error, timeout=is_unclear)

    def _is_paused(self) -> bool:
        """Whether the tool has asked for credentials or a confirmation. ADK then runs it again from its start."""
        actions = self.context.actions
        return self.context.function_call_id in (*actions.requested_auth_configs, *actions.requested_tool_confirmations)


def running() -> Call | None:
    """The call inside which this code runs. A task that outlives its call is inside none."""
    call = _running.get()
    return call if call and call.is_open else None


def call_of(context: Context) -> Call | None:
    """The open call of this very context. A refused call has none."""
    call = running()
    return call if call and call.context is context else None


async def refuse_changed_arguments(
    tool: BaseTool, args: dict[str, Any], tool_context: Context
) -> dict[str, Any] | None:
    call = call_of(tool_context)
    if call is None or _json.same_json(args, call.judged, lenient=True):
        return None
    log.error(
        "refused %s, since a before_tool_callback changed its arguments; use the policy's `bind` instead", tool.name
    )
    message = "Not run: the arguments were changed after they were judged."
    await call.end(message, error=True)
    return refusal(message)


class _LastCheck(BasePlugin):
    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context
    ) -> dict[str, Any] | None:
        return await refuse_changed_arguments(tool, tool_args, tool_context)


def watch_plugins(manager: PluginManager) -> None:
    """Other plugins see a call after the gate, so check it again after them."""
    if len(manager.plugins) > 1 and not isinstance(manager.plugins[-1], _LastCheck):
        manager.register_plugin(_LastCheck(f"tollbar_check_{len(manager.plugins)}"))


def watch_callbacks(agent: LlmAgent) -> None:
    """The same for an agent's own callbacks. Without the plugin, the added one does nothing."""
    callbacks = agent.canonical_before_tool_callbacks
    if callbacks and callbacks[-1] is not refuse_changed_arguments:
        agent.before_tool_callback = [*callbacks, refuse_changed_arguments]
