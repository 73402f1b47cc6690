"""Translates ADK's callbacks into the gate's events."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents.context import Context
from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools.base_tool import BaseTool
from google.adk.workflow import BaseNode
from google.genai import types

from tollbar import _json
from tollbar._adapter import Toolbox
from tollbar._caller import Caller
from tollbar._gate import Gate
from tollbar._transport import StartError
from tollbar.adk import _call, _catalog, _confirmation, _coverage, _executor, _internals, _messages
from tollbar.adk._call import Call, refusal

Grants = Sequence[str] | Callable[[ReadonlyContext], Sequence[str] | Awaitable[Sequence[str]]]


class TollbarPlugin(BasePlugin):
    """Puts an app's prompts, calls, results and replies through the gate. Make it the first plugin.

    `agent` is the caller's name at the gate, and `grants` a list or a function of ADK's context.
    `root` is the app's Workflow, if that is its root: ADK does not show it to a plugin.
    `stream=True` lets a streamed reply's fragments through, unscreened.
    The gate is yours to close.
    """

    def __init__(
        self,
        gate: Gate,
        *,
        agent: str | None = None,
        grants: Grants | None = None,
        root: BaseNode | None = None,
        stream: bool = False,
    ) -> None:
        if not isinstance(agent, str | None):
            raise TypeError("agent is a name, such as agent='support'")
        super().__init__("tollbar")
        self._gate, self._grants, self._root, self._stream = gate, grants, root, stream
        self._agent = Caller(agent=agent, grants=None if callable(grants) else grants)
        self._toolbox = Toolbox(gate)
        self._surveyed: set[str] = set()

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: types.Content
    ) -> types.Content | None:
        await self._prepare(invocation_context)
        context = ReadonlyContext(invocation_context)
        if _enclosing(context):  # a model wrote this, and it was judged as a call's arguments
            return None
        parts = user_message.parts or []
        passed = await _messages.from_user(self._gate, self._identity(context), context.session, parts)
        if passed == parts:
            return None
        message = types.Content(role="user", parts=passed)
        given = {"invocation_context": invocation_context, "user_message": message}
        return await self._pass_on(invocation_context, "on_user_message_callback", **given) or message

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> types.Content | None:
        await self._prepare(invocation_context)
        return _messages.stopped(invocation_context.session)

    async def before_agent_callback(self, *, agent: BaseAgent, callback_context: Context) -> None:
        _coverage.check_agent(agent)  # code may run an agent that is not in the tree
        if isinstance(agent, LlmAgent):
            _call.watch_callbacks(agent)
        _executor.host.set(_executor.Host(self, self._gate, self._caller, asyncio.get_running_loop()))

    async def before_model_callback(self, *, callback_context: Context, llm_request: LlmRequest) -> None:
        outer = _enclosing(callback_context)
        _coverage.check_request(llm_request, outer.tool if outer else None)
        for tool in llm_request.tools_dict.values():
            _coverage.check_tool(tool)
        self._toolbox.add(_catalog.define(llm_request.tools_dict.values()))
        _catalog.narrow(llm_request, await self._toolbox.avisible(await self._caller(callback_context)) or {})

    async def after_model_callback(self, *, callback_context: Context, llm_response: LlmResponse) -> None:
        # In place, since to return a response would skip the app's own callbacks.
        if llm_response.partial:  # a fragment cannot be screened, and the whole text follows
            llm_response.content = llm_response.content if self._stream else None
        elif (content := llm_response.content) and content.parts:
            parts = await _messages.from_model(self._gate, self._identity(callback_context), content.parts)
            llm_response.content = content.model_copy(update={"parts": parts})

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context
    ) -> dict[str, Any] | None:
        if _internals.is_control_tool(tool):
            return None
        if type(tool) is BaseTool:  # ADK's stand-in; its own answer would name the hidden tools
            return refusal(f"This agent has no tool named {tool.name}.")
        _coverage.check_tool(tool)
        return await self._judge(tool, tool_args, tool_context)

    async def after_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context, result: Any
    ) -> Any:
        call = _call.call_of(tool_context)
        if call is None:
            return None
        failed = _internals.is_failure(tool, result)
        report = await call.end(result, error=failed, is_unclear=failed and not _internals.is_own_failure(tool, result))
        if report and _json.same_json(report.result, result, lenient=True):
            return None
        passed = report.result if report else refusal(report.explain())
        run, given = tool_context.get_invocation_context(), {"tool": tool, "tool_context": tool_context}
        altered = await self._pass_on(run, "after_tool_callback", tool_args=tool_args, result=passed, **given)
        if altered is None:
            altered = await _internals.run_agents_after_tool(
                tool_context, tool=tool, args=tool_args, tool_response=passed
            )
        return passed if altered is None else altered

    async def on_tool_error_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context, error: BaseException
    ) -> dict[str, Any] | None:
        call = _call.call_of(tool_context)
        if call is None:
            return None
        report = await call.end(error)
        if not report:
            return refusal(report.explain())
        return None if report.result == str(error) else {"error": report.result}

    async def _prepare(self, run: InvocationContext) -> None:
        _coverage.check_run(self, run)
        _call.watch_plugins(run.plugin_manager)
        context = ReadonlyContext(run)
        if _enclosing(context):
            return
        root = self._root or getattr(run.agent, "root_agent", run.agent)
        if root is None:
            raise StartError("Tollbar cannot see this app's Workflow. Give it to TollbarPlugin too, as root=.")
        if root.name not in self._surveyed:
            self._toolbox.add(_catalog.define(await _coverage.survey(root, context)))
            self._surveyed.add(root.name)

    async def _judge(self, tool: BaseTool, arguments: dict[str, Any], context: Context) -> dict[str, Any] | None:
        answer = context.tool_confirmation
        if answer and not answer.confirmed:
            return refusal("Not run: the user said no.")
        wants_yes = await _confirmation.is_required(tool, arguments, context)
        if wants_yes and not answer:  # the call comes again with the answer, and is charged only then
            return _confirmation.request(tool, context)

        caller = await self._caller(context)
        self._toolbox.add(_catalog.define([tool]))  # a resumed call and a workflow's node follow no model request
        defaults = _catalog.defaults(tool, arguments)
        call_id = context.function_call_id
        decision = await self._toolbox.acheck(tool.name, dict(arguments), caller, defaults=defaults, invocation=call_id)
        if decision.confirmable and decision.approval:
            if wants_yes:  # ADK asks once for a call, and the user has said yes to this one
                await self._gate.aconfirm(decision.approval, True, caller=caller)
                decision = await self._toolbox.acheck(
                    tool.name, dict(arguments), caller, defaults=defaults, invocation=call_id
                )
            elif not answer and caller.session == context.session.id:  # a nested run cannot pause
                return _confirmation.request(tool, context, decision)
        if not decision:
            return refusal(decision.explain())

        arguments.clear()  # ADK gives the tool this very dict
        arguments.update(decision.arguments)
        if decision.permit:
            _internals.send_permits(tool)
        Call(self._gate, decision, caller, tool, context).begin()
        return None

    async def _pass_on(self, run: InvocationContext, callback: str, **arguments: Any) -> Any:
        """Call the other plugins, which ADK skips once this one answers."""
        for plugin in run.plugin_manager.plugins:
            if plugin is not self and (answer := await getattr(plugin, callback)(**arguments)) is not None:
                return answer
        return None

    def _identity(self, context: ReadonlyContext) -> Caller:
        outer = _enclosing(context)
        return replace(self._agent, user=context.user_id, session=outer.caller.session if outer else context.session.id)

    async def _caller(self, context: ReadonlyContext) -> Caller:
        if not callable(self._grants):
            return self._identity(context)
        given = self._grants(context)
        grants = await given if inspect.isawaitable(given) else given
        return replace(self._identity(context), grants=grants or ())  # None would mean the gate's own grants


def _enclosing(context: ReadonlyContext) -> Call | None:
    """The call that started this run, as AgentTool does with a session of its own."""
    call = _call.running()
    return call if call and call.caller.user == context.user_id else None
