"""Guards an agent of Pydantic AI. Start with `TollbarCapability`."""

import copy
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    Tool,
    ToolDefinition,
    ToolDenied,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, HandleDeferredToolCalls, WrapModelRequestHandler
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, TextContent, ToolReturnPart, UserPromptPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.toolsets import (
    AbstractToolset,
    ApprovalRequiredToolset,
    CombinedToolset,
    PrefixedToolset,
    RenamedToolset,
    ToolsetTool,
    WrapperToolset,
)

from tollbar import _json
from tollbar._adapter import Toolbox, Who, refusal
from tollbar._caller import Caller, holding, is_inside_tool, permit
from tollbar._decision import Decision, Refused
from tollbar._gate import Gate
from tollbar._guard import check_error, whole
from tollbar._pydantic_turns import GuardedModel
from tollbar._transport import StartError

__all__ = ["TollbarCapability"]

# Stands in for a tool's own validator until the gate has added the bound arguments.
_ANY_OBJECT: Any = TypeAdapter(dict[str, Any]).validator
# The key, in a definition's metadata, that keeps the tool from the model.
_HIDDEN = "tollbar/hidden"


class TollbarCapability(AbstractCapability[Any]):
    """Puts an agent's prompts, calls, results and replies through the gate.

    `caller` is a Caller, or a function of the run's `deps` that returns one. `other_tools` are
    pinned along with the agent's: name those of other agents on this gate, and any that come later.
    Set `prompts=False` if the agent's input is not its user's own words.
    `stream=True` lets a streamed run's text through as it comes, unscreened.
    `pause` says whether an ask defers its call. By default it does if the agent takes deferred calls.
    """

    def __init__(
        self,
        gate: Gate,
        *,
        caller: Who = None,
        other_tools: Sequence[Tool[Any] | ToolDefinition | Callable[..., Any]] = (),
        prompts: bool = True,
        stream: bool = False,
        pause: bool | None = None,
    ) -> None:
        self._gate, self._who, self._stream, self._pause = gate, caller, stream, pause
        self._toolbox = Toolbox(gate)
        self._toolbox.add({each.name: _define(each) for each in map(_definition_of, other_tools)})
        # Each run has its own copy of these.
        self._caller: Caller | None = None
        self._prompt: object = None
        self._awaits_prompt = prompts

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # an agent's spec cannot hold a gate

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")  # so that no other capability changes a call once it is judged

    async def for_run(self, ctx: RunContext[Any]) -> "TollbarCapability":
        run = copy.copy(self)
        run._caller = self._who(ctx.deps) if callable(self._who) else self._who
        run._prompt = ctx.prompt
        return run

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GuardedToolset(toolset, self._gate, self._toolbox, self._caller, self._pause)

    def get_wrapper_model(self, model: Model) -> Model:
        return GuardedModel(model, self._gate, self._caller, self._stream)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        if self._awaits_prompt and not is_inside_tool():
            self._awaits_prompt = False
            for part in _new_prompts(ctx.messages, self._prompt):
                await self._screen_prompt(part)
        return await handler(request_context)

    async def before_model_request(self, ctx: RunContext[Any], request_context: ModelRequestContext) -> ModelRequestContext:
        parameters = request_context.model_request_parameters
        shown = [tool for tool in parameters.function_tools if _HIDDEN not in (tool.metadata or {})]
        request_context.model_request_parameters = replace(parameters, function_tools=shown)
        return request_context

    async def _screen_prompt(self, part: UserPromptPart) -> None:
        """Mask a prompt in place, so that the run's history has what the model got."""
        items = [part.content] if isinstance(part.content, str) else part.content
        texts = [item if isinstance(item, str) else item.content for item in items if isinstance(item, (str, TextContent))]
        if not texts:
            return
        text = "\n".join(texts)
        decision = await self._gate.aprompt(text, caller=self._caller)
        if not decision:
            raise Refused(decision)
        if decision.text != text:
            files = [item for item in items if not isinstance(item, (str, TextContent))]
            part.content = [decision.text, *files] if files else decision.text


@dataclass(kw_only=True)
class _GuardedTool(ToolsetTool[Any]):
    original: ToolsetTool[Any]


@dataclass
class _GuardedToolset(WrapperToolset[Any]):
    gate: Gate
    toolbox: Toolbox
    caller: Caller | None
    pause: bool | None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        self.toolbox.add({name: _define(tool.tool_def) for name, tool in tools.items()})
        seen = await self.toolbox.avisible(self.caller) or {}
        return {name: _guarded(tool, seen.get(name)) for name, tool in tools.items()}

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        if not ctx.tool_call_approved and await _wants_approval(self.wrapped, name, tool_args, ctx):
            raise ApprovalRequired  # now, or the call would be charged both before and after the answer
        call = await self._judge(name, tool_args, ctx)
        if not call:
            return ToolDenied(refusal(call))
        try:
            with holding(permit, call.permit):
                result = whole(await self._run(name, call, ctx, tool))
        except (ApprovalRequired, CallDeferred):  # a pause, which is no outcome
            raise
        except BaseException as error:
            check_error(await self.gate.areport(call, error), error)
            raise
        return await self._screen_result(call, result)

    async def _judge(self, name: str, arguments: dict[str, Any], ctx: RunContext[Any]) -> Decision:
        """Decide a call, or defer it. An ask charges nothing, and the call comes here again once the app approves it."""
        call = await self.toolbox.acheck(name, arguments, self.caller)
        if call.decision != "ask" or call.approval is None:
            return call
        if ctx.tool_call_approved and call.confirmable:  # the app's yes counts only as that of the call's own user
            await self.gate.aconfirm(call.approval, True, caller=self.caller)
            return await self.toolbox.acheck(name, arguments, self.caller)
        can_pause = _takes_deferred_calls(ctx) if self.pause is None else self.pause
        if can_pause and not ctx.tool_call_approved:
            raise ApprovalRequired({"approval": call.approval, "message": call.message, "confirmable": call.confirmable})
        return call

    async def _run(self, name: str, call: Decision, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        """Give the judged arguments to the tool's own validators, and then to the tool."""
        original = tool.original if isinstance(tool, _GuardedTool) else (await self.wrapped.get_tools(ctx))[name]
        judged = _json.dumps(_json.plain(call.arguments))
        try:
            arguments = original.args_validator.validate_json(judged, context=ctx.validation_context)
        except ValidationError as error:
            raise ModelRetry(error.json(include_url=False, include_input=False)) from error  # the input has bound values
        if original.args_validator_func is not None:
            checked = original.args_validator_func(ctx, **arguments)
            if inspect.isawaitable(checked):
                await checked
        return await self.wrapped.call_tool(name, arguments, ctx, original)

    async def _screen_result(self, call: Decision, result: Any) -> Any:
        if isinstance(result, ToolReturn) and result.content:
            report = await self.gate.areport(call, {"return_value": result.return_value, "content": result.content})
            return replace(result, **report.result) if report else refusal(report)
        if isinstance(result, ToolReturn):
            report = await self.gate.areport(call, result.return_value)
            return replace(result, return_value=report.result) if report else refusal(report)
        report = await self.gate.areport(call, result)
        return report.result if report else refusal(report)


def _definition_of(tool: Tool[Any] | ToolDefinition | Callable[..., Any]) -> ToolDefinition:
    if isinstance(tool, ToolDefinition):
        return tool
    return (tool if isinstance(tool, Tool) else Tool(tool)).tool_def


def _define(tool: ToolDefinition) -> dict[str, Any]:
    if tool.kind == "external":
        raise StartError(f"cannot guard the tool {tool.name!r}: it runs outside the agent; make it a function tool")
    return {"name": tool.name, "description": tool.description or "", "inputSchema": tool.parameters_json_schema}


def _guarded(tool: ToolsetTool[Any], seen: dict[str, Any] | None) -> _GuardedTool:
    """Give a tool the definition that the model may see. A hidden one stays, since an unknown tool's call uses up a retry."""
    own = tool.tool_def
    if seen is None:
        shown = replace(own, metadata={**(own.metadata or {}), _HIDDEN: True}, defer_loading=False)
    else:
        shown = replace(own, description=seen.get("description") or None, parameters_json_schema=seen["inputSchema"])
    return _GuardedTool(
        toolset=tool.toolset, tool_def=shown, max_retries=tool.max_retries, args_validator=_ANY_OBJECT, original=tool
    )


async def _wants_approval(toolset: AbstractToolset[Any], name: str, arguments: dict[str, Any], ctx: RunContext[Any]) -> bool:
    """Whether an `approval_required()` toolset, at any depth, would defer a call."""
    if isinstance(toolset, CombinedToolset):
        return any([await _wants_approval(each, name, arguments, ctx) for each in toolset.toolsets])
    if isinstance(toolset, PrefixedToolset):
        inner = name.removeprefix(toolset.prefix + "_")
        return inner != name and await _wants_approval(toolset.wrapped, inner, arguments, ctx)
    if isinstance(toolset, RenamedToolset):
        name = toolset.name_map.get(name, name)
    if isinstance(toolset, ApprovalRequiredToolset):
        tool = (await toolset.get_tools(ctx)).get(name)
        with suppress(Exception):  # the arguments are not checked yet; the toolset asks again once they are
            if tool is not None and toolset.approval_required_func(ctx, tool.tool_def, arguments):
                return True
    return isinstance(toolset, WrapperToolset) and await _wants_approval(toolset.wrapped, name, arguments, ctx)


def _takes_deferred_calls(ctx: RunContext[Any]) -> bool:
    """Whether a deferred call has somewhere to go. If it has not, Pydantic AI ends the run with an error."""
    has_handler = any(isinstance(each, HandleDeferredToolCalls) for each in ctx.capabilities.values())
    return has_handler or ctx.agent is not None and _includes_requests(ctx.agent.output_type)


def _includes_requests(output_type: object) -> bool:
    members = output_type if isinstance(output_type, (list, tuple)) else get_args(output_type)
    return output_type is DeferredToolRequests or any(map(_includes_requests, members))


def _new_prompts(history: list[ModelMessage], given: object) -> list[UserPromptPart]:
    """Find the prompts at the end of a history. One beside a result may be the tool's content, unless the run was given it."""
    prompts: list[UserPromptPart] = []
    for request in takewhile(lambda message: isinstance(message, ModelRequest), reversed(history)):
        has_result = any(isinstance(part, ToolReturnPart) for part in request.parts)
        found = [part for part in request.parts if isinstance(part, UserPromptPart)]
        prompts[:0] = [part for part in found if not has_result or part.content == given]
    return prompts
