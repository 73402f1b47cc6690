"""Guards an agent of Pydantic AI. Start with `TollbarCapability`."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import CallToolsNode, ModelRetry, RunContext, Tool, ToolDefinition
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    WrapModelRequestHandler,
    WrapOutputProcessHandler,
    WrapToolExecuteHandler,
)
from pydantic_ai.messages import ModelResponse, TextContent, ToolCallPart, UserPromptPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset

from tollbar import _json
from tollbar._adapter import Toolbox, Who, refusal
from tollbar._caller import holding, is_inside_tool, permit
from tollbar._decision import Refused
from tollbar._gate import Gate
from tollbar._pydantic_calls import Calls
from tollbar._pydantic_history import new_prompts, output_members
from tollbar._pydantic_tools import GuardedToolset, define, is_added, is_hidden
from tollbar._pydantic_turns import GuardedModel
from tollbar._transport import StartError

__all__ = ["TollbarCapability"]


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
        self._gate, self._who, self._stream = gate, caller, stream
        self._toolbox = Toolbox(gate)
        self._list(other_tools)
        # Each run has its own copy of these.
        self._calls = Calls(gate, self._toolbox, None, pause)
        self._prompt: object = None
        self._awaits_prompt = prompts

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # an agent's spec cannot hold a gate

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")  # so that no other capability changes a call once it is judged

    async def for_run(self, ctx: RunContext[Any]) -> "TollbarCapability":
        run = copy.copy(self)
        run._calls = replace(self._calls, caller=self._who(ctx.deps) if callable(self._who) else self._who)
        run._prompt = ctx.prompt
        self._list([member for member in output_members(ctx) if inspect.isroutine(member)])
        return run

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return GuardedToolset(toolset, self._calls)

    def get_wrapper_model(self, model: Model) -> Model:
        return GuardedModel(model, self._gate, self._calls.caller, self._stream)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        if self._awaits_prompt and not is_inside_tool():
            self._awaits_prompt = False
            for part in new_prompts(ctx.messages, self._prompt):
                await self._screen_prompt(part)
        return await handler(request_context)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        parameters = request_context.model_request_parameters
        shown = [tool for tool in parameters.function_tools if await self._is_shown(tool, ctx)]
        request_context.model_request_parameters = replace(parameters, function_tools=shown)
        return request_context

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """Screen the results with which the app resumes a run."""
        if isinstance(node, CallToolsNode):
            results = node.tool_call_results or {}
            for call_id, result in results.items():
                if result != "skip":  # which marks a call that ended before the pause
                    results[call_id] = await self._calls.screen_supplied(node.model_response, call_id, result)
        return node

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        """Judge a tool that a wrapper added. The others are judged in their toolset."""
        self._calls.screen_handlers(ctx)
        if not is_added(tool_def, ctx):
            return await handler(args)
        self._list([tool_def])
        return await self._calls.make(tool_def.name, args, call.args_as_dict(), ctx, handler)

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: WrapOutputProcessHandler
    ) -> Any:
        """Judge an output function as the tool of its name. One that only takes the reply's text is not a call."""
        name, tool_call = output_context.function_name, output_context.tool_call
        if not output_context.has_function or output_context.object_def is None:
            with holding(permit, None):  # an agent that runs in here gets a model's words, which are no prompt
                return await handler(output)
        if name is None or tool_call is None:
            raise _cannot_guard(name, "the model must call it as a tool; use ToolOutput")
        if name not in self._toolbox.known:
            raise _cannot_guard(name, "it is not in the agent's own output_type; name it in other_tools")
        arguments = tool_call.args_as_dict()
        call = await self._toolbox.acheck(name, arguments, self._calls.caller)
        if not call:
            raise ModelRetry(refusal(call))
        if not _json.same_json(call.arguments, arguments):
            raise _cannot_guard(name, "it cannot take bound arguments; read them from deps")
        result = await self._calls.run_allowed(call, lambda _: handler(output))
        await self._gate.areport(call, None)  # the value goes to the app, and no model reads it
        return result

    def _list(self, tools: Sequence[Tool[Any] | ToolDefinition | Callable[..., Any]]) -> None:
        self._toolbox.add({each.name: define(each) for each in map(_definition_of, tools)})

    async def _is_shown(self, tool: ToolDefinition, ctx: RunContext[Any]) -> bool:
        if not is_added(tool, ctx):
            return not is_hidden(tool)
        self._list([tool])
        return tool.name in (await self._toolbox.avisible(self._calls.caller) or ())

    async def _screen_prompt(self, part: UserPromptPart) -> None:
        """Mask a prompt in place, so that the run's history has what the model got."""
        items = [part.content] if isinstance(part.content, str) else part.content
        texts = [
            item if isinstance(item, str) else item.content for item in items if isinstance(item, (str, TextContent))
        ]
        if not texts:
            return
        text = "\n".join(texts)
        decision = await self._gate.aprompt(text, caller=self._calls.caller)
        if not decision:
            raise Refused(decision)
        if decision.text != text:
            files = [item for item in items if not isinstance(item, (str, TextContent))]
            part.content = [decision.text, *files] if files else decision.text


def _definition_of(tool: Tool[Any] | ToolDefinition | Callable[..., Any]) -> ToolDefinition:
    if isinstance(tool, ToolDefinition):
        return tool
    return (tool if isinstance(tool, Tool) else Tool(tool)).tool_def


def _cannot_guard(name: str | None, reason: str) -> StartError:
    return StartError(f"cannot guard the output function {name or 'of this agent'!r}: {reason}")
