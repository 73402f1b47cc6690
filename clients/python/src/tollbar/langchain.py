"""Guards a LangChain agent with `TollbarMiddleware`, or a LangGraph graph with `GuardedToolNode`."""

import json
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import takewhile
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, hook_config
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command

from tollbar._adapter import Definitions, Toolbox, Who, refusal
from tollbar._caller import Caller, acting, holding, is_inside_tool, layered, permit
from tollbar._decision import Decision
from tollbar._factories import fields_of, with_factories
from tollbar._gate import Gate, paused
from tollbar._guard import check_error
from tollbar._requests import check_history, check_settings
from tollbar._transport import StartError

__all__ = ["GuardedToolNode", "TollbarMiddleware"]

_Tool = BaseTool | Callable[..., Any]
_Output = ToolMessage | Command[Any]

# LangChain does not show a middleware the others, but it gives only the last one of these as its handler.
_LAST_HANDLERS = ("execute", "_execute_model_sync", "_execute_model_async")
# The types of the content blocks that have reasoning, in LangChain's own form and in the providers'.
_REASONING_BLOCKS = ("reasoning", "thinking", "reasoning_content")
# The fields with which the providers' model classes add to a request.
_MODEL_FIELDS = ("extra_body", "mcp_servers", "cached_content", "web_search_options", "search_parameters")


class TollbarMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Puts an agent behind the gate. List it last, so that no other middleware changes a call once it is judged.

    `caller` is a Caller, or a function of the run's context that returns one. `other_tools` are
    pinned along with the agent's: name those of other agents on this gate, and any that come later.
    Set `prompts=False` if the agent's input is not its user's own words.
    `stream=True` lets the model's tokens through to `stream_mode="messages"`, unscreened.
    """

    def __init__(
        self,
        gate: Gate,
        *,
        caller: Who = None,
        other_tools: Sequence[_Tool] = (),
        prompts: bool = True,
        stream: bool = False,
    ) -> None:
        self._gate, self._who, self._prompts, self._stream = gate, caller, prompts, stream
        self._toolbox = Toolbox(gate)
        self._toolbox.add(_define(other_tools))
        self._has_listed = False

    @hook_config(can_jump_to=["end"])
    def before_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> dict[str, Any] | None:
        caller = self._caller(runtime)
        return _admit([(each, self._gate.prompt(each.text, caller=caller)) for each in self._new_prompts(state)])

    @hook_config(can_jump_to=["end"])
    async def abefore_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> dict[str, Any] | None:
        caller = self._caller(runtime)
        return _admit([(each, await self._gate.aprompt(each.text, caller=caller)) for each in self._new_prompts(state)])

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        _check_last(handler)
        _check_request(request)
        caller = self._caller(request.runtime)
        with self._tokens():
            response = handler(request.override(tools=[*self._visible(request.tools, caller)]))
        for message in _replies(response):
            _screen_reply(response, message, self._gate.reply(message.text, caller=caller))
        for holder, key in _other_replies(response):
            _screen_other_reply(holder, key, self._gate.reply(holder[key], caller=caller))
        for text in _structured_replies(response):
            _screen_structured_reply(response, text, self._gate.reply(text, caller=caller))
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        _check_last(handler)
        _check_request(request)
        caller = self._caller(request.runtime)
        with self._tokens():
            response = await handler(request.override(tools=[*await self._avisible(request.tools, caller)]))
        for message in _replies(response):
            _screen_reply(response, message, await self._gate.areply(message.text, caller=caller))
        for holder, key in _other_replies(response):
            _screen_other_reply(holder, key, await self._gate.areply(holder[key], caller=caller))
        for text in _structured_replies(response):
            _screen_structured_reply(response, text, await self._gate.areply(text, caller=caller))
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Output]) -> _Output:
        _check_last(handler)
        caller = self._caller(request.runtime)
        self._learn(request)
        made = request.tool_call
        call = self._toolbox.check(made["name"], made["args"], caller, _defaults(request), made["id"])
        if not call:
            return _refuse(request, call)
        try:
            with holding(permit, call.permit):
                output = handler(_judged(request, call))
        except GraphInterrupt:  # the tool runs again from its start, and that call replaces this one
            self._gate._send(paused(call))
            raise
        except GraphBubbleUp:  # a jump in the graph, which is no outcome
            raise
        except BaseException as error:
            check_error(self._gate.report(call, error), error)
            raise
        for message in _answers(request, output):
            failed = message.status == "error"  # LangChain has made it text, and it may have been a timeout
            _screen_result(message, self._gate.report(call, _result(message), error=failed, timeout=failed))
        return output

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Output]]
    ) -> _Output:
        _check_last(handler)
        caller = self._caller(request.runtime)
        self._learn(request)
        made = request.tool_call
        call = await self._toolbox.acheck(made["name"], made["args"], caller, None, _defaults(request), made["id"])
        if not call:
            return _refuse(request, call)
        try:
            with holding(permit, call.permit):
                output = await handler(_judged(request, call))
        except GraphInterrupt:
            await self._gate._asend(paused(call))
            raise
        except GraphBubbleUp:
            raise
        except BaseException as error:
            check_error(await self._gate.areport(call, error), error)
            raise
        for message in _answers(request, output):
            failed = message.status == "error"
            _screen_result(message, await self._gate.areport(call, _result(message), error=failed, timeout=failed))
        return output

    def _caller(self, runtime: Any) -> Caller:
        thread = getattr(getattr(runtime, "execution_info", None), "thread_id", None)
        given = self._who(getattr(runtime, "context", None)) if callable(self._who) else self._who
        return layered(Caller(session=None if thread is None else str(thread)), acting.get(), given)

    def _new_prompts(self, state: AgentState[Any]) -> list[HumanMessage]:
        if not self._prompts or is_inside_tool():
            return []
        newest = takewhile(
            lambda message: not isinstance(message, (AIMessage, ToolMessage)), reversed(state["messages"])
        )
        return [message for message in newest if isinstance(message, HumanMessage) and message.text][::-1]

    def _tokens(self) -> AbstractContextManager[None]:
        """Keep the model's tokens from the graph's stream, which then gets the screened message whole."""
        if self._stream:
            return nullcontext()
        return holding(
            var_child_runnable_config, merge_configs(var_child_runnable_config.get(), {"tags": [TAG_NOSTREAM]})
        )

    def _learn(self, request: ToolCallRequest) -> None:
        """A run may resume at its tools, or call one that its model was not shown."""
        if not self._has_listed or request.tool and request.tool.name not in self._toolbox.known:
            self._add(request.runtime.tools)

    def _add(self, tools: Sequence[Any]) -> Definitions:
        self._toolbox.add(defined := _define(tools))
        self._has_listed = True
        return defined

    def _visible(self, tools: Sequence[Any], caller: Caller) -> list[BaseTool]:
        defined = self._add(tools)
        return _shown(tools, defined, self._toolbox.visible(caller) or {})

    async def _avisible(self, tools: Sequence[Any], caller: Caller) -> list[BaseTool]:
        defined = self._add(tools)
        return _shown(tools, defined, await self._toolbox.avisible(caller) or {})


class GuardedToolNode(ToolNode):
    """A ToolNode that checks each call and screens its result. Other options are ToolNode's own."""

    def __init__(
        self,
        gate: Gate,
        tools: Sequence[_Tool],
        *,
        caller: Who = None,
        other_tools: Sequence[_Tool] = (),
        **options: Any,
    ) -> None:
        _define(tools)
        guard = TollbarMiddleware(gate, caller=caller, other_tools=other_tools)
        super().__init__(tools, wrap_tool_call=guard.wrap_tool_call, awrap_tool_call=guard.awrap_tool_call, **options)
        self._guard = guard

    def visible_tools(self, runtime: Runtime[Any] | None = None) -> list[BaseTool]:
        """Return the tools as this run's caller may see them, for the model's `bind_tools`."""
        return self._guard._visible([*self.tools_by_name.values()], self._guard._caller(runtime))

    async def avisible_tools(self, runtime: Runtime[Any] | None = None) -> list[BaseTool]:
        """The async form of `visible_tools`."""
        return await self._guard._avisible([*self.tools_by_name.values()], self._guard._caller(runtime))


def _check_last(handler: object) -> None:
    if getattr(handler, "__name__", None) not in _LAST_HANDLERS:
        raise StartError(
            "list TollbarMiddleware last: a middleware after it could change or repeat what has been judged. "
            "If it is last, install a version of LangChain that the extra `langchain` allows"
        )


def _check_request(request: ModelRequest[Any]) -> None:
    """Refuse tools that would reach the provider by the model's settings or inside a message."""
    check_settings(request.model_settings)
    _check_model(request.model)
    messages = filter(None, [request.system_message, *request.messages])
    check_history({**message.additional_kwargs, "content": message.content} for message in messages)


def _check_model(model: Any) -> None:
    if isinstance(model, RunnableWithFallbacks):
        for each in model.runnables:
            _check_model(each)
    elif isinstance(model, RunnableBinding):
        bound_tools = [tool for tool in model.kwargs.get("tools") or () if not _is_function(tool)]
        check_settings({**model.kwargs, "tools": bound_tools})  # a function's call still comes to the gate
        _check_model(model.bound)
    else:
        check_settings(getattr(model, "model_kwargs", None))
        check_settings({name: getattr(model, name, None) for name in _MODEL_FIELDS})


def _is_function(tool: object) -> bool:
    return isinstance(tool, dict) and (tool.get("type") == "function" or "input_schema" in tool)


def _define(tools: Iterable[Any]) -> Definitions:
    defined = {}
    for tool in tools:
        if isinstance(tool, dict):
            name = tool.get("name") or tool.get("type") or next(iter(tool), "")
            raise StartError(f"cannot guard the tool {name!r}: a tool given as a dict runs at the provider; remove it")
        tool = tool if isinstance(tool, BaseTool) else make_tool(tool)
        function = convert_to_openai_tool(tool).get("function")
        if function is None:
            raise StartError(f"cannot guard the tool {tool.name!r}: it takes free text, not JSON arguments")
        defined[tool.name] = {
            "name": tool.name,
            "description": tool.description,
            "inputSchema": function.get("parameters", {}),
        }
    return defined


def _defaults(request: ToolCallRequest) -> dict[str, Any] | None:
    """Return a call's arguments with what the tool's factories add. An MCP server applies its own defaults."""
    if request.tool is None or isinstance(request.tool.args_schema, dict):
        return None
    whole: dict[str, Any] = with_factories(request.tool_call["args"], fields_of(request.tool.args_schema))
    return whole


def _shown(tools: Sequence[BaseTool], defined: Definitions, seen: Definitions) -> list[BaseTool]:
    return [
        tool if seen[tool.name] == defined[tool.name] else _redefined(tool, seen[tool.name])
        for tool in tools
        if tool.name in seen
    ]


def _redefined(tool: BaseTool, definition: dict[str, Any]) -> BaseTool:
    return tool.model_copy(update={"args_schema": definition["inputSchema"], "description": definition["description"]})


def _admit(prompts: list[tuple[BaseMessage, Decision]]) -> dict[str, Any] | None:
    updates: list[BaseMessage] = []
    for message, decision in prompts:
        if not decision:  # or the next run would send it as history
            updates.append(RemoveMessage(id=message.id or ""))
        elif decision.text != message.text:
            updates.append(message.model_copy(update={"content": _with_text(message, decision.text)}))
    if refusals := [decision for _, decision in prompts if not decision]:
        return {"messages": [*updates, AIMessage(refusals[0].explain())], "jump_to": "end"}
    return {"messages": updates} if updates else None


def _replies(response: ModelResponse[Any]) -> list[AIMessage]:
    return [message for message in response.result if isinstance(message, AIMessage) and message.text]


def _screen_reply(response: ModelResponse[Any], message: AIMessage, decision: Decision) -> None:
    if not decision or decision.text != message.text:
        message.content = _with_text(message, decision.text if decision else decision.explain())
        response.structured_response = None  # it may have been parsed from that text


def _other_replies(response: ModelResponse[Any]) -> list[tuple[dict[str, Any], str]]:
    """Find the reasoning, refusals and transcripts, which are no part of a message's text, as a dict and a key."""
    holders: list[Any] = []
    reasoning: list[tuple[dict[str, Any], str]] = []
    for message in response.result:
        if isinstance(message, AIMessage):
            blocks = [] if isinstance(message.content, str) else message.content
            holders += [message.additional_kwargs, message.additional_kwargs.get("audio"), *blocks]
            reasoning += _reasoning_in(message)
    places = [(holder, key) for holder in holders if isinstance(holder, dict) for key in ("refusal", "transcript")]
    return [(holder, key) for holder, key in [*reasoning, *places] if isinstance(holder.get(key), str) and holder[key]]


def _reasoning_in(message: AIMessage) -> list[tuple[dict[str, Any], str]]:
    """Find where reasoning may be. A text that a signature covers is left out, since it must go back unchanged."""
    signs_text = not str(message.response_metadata.get("model_provider")).startswith("google")
    more = message.additional_kwargs
    places = [(more, "reasoning"), (more, "reasoning_content")]
    for block in [more.get("reasoning"), *([] if isinstance(message.content, str) else message.content)]:
        if not isinstance(block, dict) or block.get("type", "reasoning") not in _REASONING_BLOCKS:
            continue
        lists = [block.get(key) for key in ("summary", "content", "thinking")]
        listed = [part for each in lists if isinstance(each, list) for part in each]
        parts = [
            part
            for part in [block, block.get("reasoning_content"), block.get("extras"), *listed]
            if isinstance(part, dict)
        ]
        if not (signs_text and any(part.get("signature") for part in parts)):
            places += [(part, key) for part in parts for key in ("reasoning", "thinking", "text")]
    return places


def _screen_other_reply(holder: dict[str, Any], key: str, decision: Decision) -> None:
    if decision and decision.text == holder[key]:
        return
    holder[key] = decision.text if decision else decision.explain()
    if key == "transcript":  # the audio says the same
        holder["data"] = ""


def _structured_replies(response: ModelResponse[Any]) -> list[str]:
    """Return the arguments of the calls that stand for a structured response, which LangChain has answered itself."""
    answered = {message.tool_call_id for message in response.result if isinstance(message, ToolMessage)}
    calls = [call for message in response.result if isinstance(message, AIMessage) for call in message.tool_calls]
    return [json.dumps(call["args"], ensure_ascii=False, default=str) for call in calls if call["id"] in answered]


def _screen_structured_reply(response: ModelResponse[Any], text: str, decision: Decision) -> None:
    if not decision or decision.text != text:  # a plain reply takes the turn's place, and ends the run
        response.result = [AIMessage(decision.text if decision else decision.explain())]
        response.structured_response = None


def _is_text(block: str | dict[str, Any]) -> bool:
    return isinstance(block, str) or block.get("type") == "text"


def _with_text(message: BaseMessage, text: str) -> str | list[str | dict[str, Any]]:
    """Put all the text where it began, and leave thinking, calls and images in their order."""
    if isinstance(message.content, str):
        return text
    first = next(i for i, block in enumerate(message.content) if _is_text(block))
    rest = [block for block in message.content[first:] if not _is_text(block)]
    return [*message.content[:first], {"type": "text", "text": text}, *rest]


def _judged(request: ToolCallRequest, call: Decision) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": call.arguments})


def _refuse(request: ToolCallRequest, decision: Decision) -> ToolMessage:
    return ToolMessage(
        refusal(decision), name=request.tool_call["name"], tool_call_id=request.tool_call["id"], status="error"
    )


def _answers(request: ToolCallRequest, output: Any) -> list[ToolMessage]:
    """Find the call's message, which may be inside a Command's update."""
    if isinstance(output, ToolMessage):
        return [output]
    if isinstance(output, Command):
        return [message for message in _messages_in(output.update) if message.tool_call_id == request.tool_call["id"]]
    return [message for item in output for message in _answers(request, item)]


def _messages_in(update: Any) -> list[ToolMessage]:
    if isinstance(update, ToolMessage):
        return [update]
    if isinstance(update, tuple):
        return [message for item in update for message in _messages_in(item)]
    members: Any = update if isinstance(update, (dict, list)) else getattr(update, "__dict__", {})
    found = []
    for key, item in list(members.items() if isinstance(members, dict) else enumerate(members)):
        if isinstance(item, dict) and item.keys() >= {"tool_call_id", "content"}:  # a message in its short form
            members[key] = item = convert_to_messages([item])[0]
        if isinstance(item, (ToolMessage, list, tuple)):
            found += _messages_in(item)
    return found


def _result(message: ToolMessage) -> Any:
    is_text = isinstance(message.content, str) or all(map(_is_text, message.content))
    return str(message.text) if is_text else message.content


def _screen_result(message: ToolMessage, report: Decision) -> None:
    if not report:
        message.content, message.artifact, message.status = refusal(report), None, "error"
    elif report.result != _result(message):
        message.content = report.result
