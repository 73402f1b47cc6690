"""Guards an agent of the OpenAI Agents SDK. Start with `guard_agent`."""

import copy
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from itertools import takewhile
from typing import Any, TypeVar

from agents import (
    Agent,
    FunctionTool,
    GuardrailFunctionOutput,
    Handoff,
    InputGuardrail,
    OutputGuardrail,
    OutputGuardrailResult,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    RunContextWrapper,
    Tool,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
)
from agents.sandbox import SandboxAgent
from agents.tool_context import ToolContext

from tollbar import _json
from tollbar._adapter import Definitions, Toolbox, Who, refusal
from tollbar._caller import Caller, holding, is_inside_tool, permit
from tollbar._decision import Decision
from tollbar._defaults import completed
from tollbar._factories import fields_of, with_factories
from tollbar._frameworks import require
from tollbar._gate import Gate
from tollbar._guard import ToolError, check_error
from tollbar._openai_turns import GuardedModel, Replies, check_model_settings
from tollbar._transport import StartError

try:
    from agents.run_internal import run_loop
    from agents.tool import maybe_invoke_function_tool_failure_error_function, set_function_tool_failure_error_function
except ImportError as error:
    raise ImportError(
        f"tollbar.openai_agents needs a version that the extra `openai-agents` allows: {error}"
    ) from error

__all__ = ["guard_agent"]

_A = TypeVar("_A", bound=Agent[Any])

# The context of the run whose turn is being prepared. The runner asks for the tools, which sets it, and then the model.
_run: ContextVar[RunContextWrapper[Any]] = ContextVar("tollbar_run")


def _hook_model_lookup() -> None:
    """Wrap the runner's function that finds an agent's model, since only it knows of a RunConfig's.

    Tracing libraries replace that function too, so this wraps whichever is in place, and is repeated before each turn.
    """
    lookup = run_loop.get_model
    if getattr(lookup, "_tollbar_hook", None) is lookup:  # functools.wraps copies the attribute to another's wrapper
        return

    def get_model(agent: Agent[Any], run_config: RunConfig) -> Any:
        model, guard = lookup(agent, run_config), getattr(agent, "_tollbar", None)
        if guard is None or isinstance(model, GuardedModel):
            return model
        return GuardedModel(model, guard.replies(_run.get(), agent))

    vars(get_model)["_tollbar_hook"] = get_model
    run_loop.get_model = get_model


def guard_agent(
    gate: Gate,
    agent: _A,
    *,
    caller: Who = None,
    other_agents: Sequence[Agent[Any]] = (),
    prompts: bool = True,
    stream: bool = False,
) -> _A:
    """Put an agent behind the gate, with each agent that it hands off to or has as a tool. They are changed in place.

    `caller` is a Caller, or a function of the run's context that returns one. `other_agents` are
    guarded and pinned along with it. Set `prompts=False` if the input is not its user's own words.
    `stream=True` lets a streamed run's text through as it comes, unscreened.
    """
    _check_private_names()
    _Guard(gate, caller, prompts, stream, [agent, *other_agents]).adopt()
    return agent


def _check_private_names() -> None:
    """The SDK has no public way to wrap a RunConfig's model, or to tell what a tool or a handoff runs."""
    require("openai-agents", run_loop, "get_model")
    require("openai-agents", FunctionTool, "_agent_instance", "_is_codex_tool", "_output_type_adapter")
    require("openai-agents", Handoff, "_agent_ref")


class _Guard:
    def __init__(self, gate: Gate, who: Who, prompts: bool, stream: bool, roots: list[Agent[Any]]) -> None:
        self._gate, self._who, self._stream, self._roots = gate, who, stream, roots
        self._output_guardrail = OutputGuardrail(self._reply, "tollbar")
        self._guardrails: dict[str, object] = {"output_guardrails": self._output_guardrail}
        if prompts:
            self._guardrails["input_guardrails"] = InputGuardrail(self._prompt, "tollbar", run_in_parallel=False)
        self._toolbox = Toolbox(gate)

    def adopt(self, *more: Agent[Any]) -> Definitions:
        """Guard each agent within reach, and return the definitions of all their tools."""
        agents = _reach([*self._roots, *more])
        definitions = _define(agents)
        if taken := [agent.name for agent in agents if getattr(agent, "_tollbar", self) is not self]:
            raise StartError(
                f"the agent {taken[0]!r} is guarded already; guard agents that share one together, in other_agents"
            )
        for agent in agents:
            if not hasattr(agent, "_tollbar"):
                self._take(agent)
        return definitions

    def _take(self, agent: Agent[Any]) -> None:
        base = type(agent)

        async def get_all_tools(running: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
            self._toolbox.add(self.adopt(running))
            seen = await self._toolbox.avisible(self._caller(run_context)) or {}
            tools = [tool for tool in await base.get_all_tools(running, run_context) if isinstance(tool, FunctionTool)]
            _run.set(run_context)
            _hook_model_lookup()
            return [self._wrap(tool, seen[tool.qualified_name]) for tool in tools if tool.qualified_name in seen]

        def assign(target: Agent[Any], name: str, value: Any) -> None:
            if name in self._guardrails and self._guardrails[name] not in value:
                value = [self._guardrails[name], *value]
            base.__setattr__(target, name, value)

        # The runner asks for the tools before each turn. A subclass, unlike an attribute, survives Agent.clone.
        agent.__class__ = type(
            base.__name__, (base,), {"get_all_tools": get_all_tools, "__setattr__": assign, "_tollbar": self}
        )
        for name in self._guardrails:
            assign(agent, name, getattr(agent, name))

    def replies(self, run: RunContextWrapper[Any], agent: Agent[Any]) -> Replies:
        """Return how one turn of a run screens what its model says."""
        decided: dict[str, Decision] = {}
        vars(run)["_tollbar_replies"] = decided  # so that the output guardrail does not report the same text again

        async def screen(text: str) -> Decision:
            decided[text] = await self._gate.areply(text, caller=self._caller(run))
            return decided[text]

        def trip(text: str, decision: Decision) -> Exception:
            result = OutputGuardrailResult(self._output_guardrail, text, agent, _verdict(text, decision))
            return OutputGuardrailTripwireTriggered(result)

        return Replies(screen, None if is_inside_tool() else trip, self._stream)

    def _caller(self, run: RunContextWrapper[Any]) -> Caller | None:
        return self._who(run.context) if callable(self._who) else self._who

    def _wrap(self, tool: FunctionTool, definition: dict[str, Any]) -> FunctionTool:
        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            written = _parse(arguments)
            whole = completed(
                written, definition, with_factories(written, fields_of(getattr(tool, "__wrapped__", None)))
            )
            call = await self._gate.acheck(tool.qualified_name, whole, caller=self._caller(context))
            if not call:
                return refusal(call)
            report = await self._run(tool, context, call)
            if not report:
                return refusal(report)
            # The SDK would show an object's repr, which may hold more than was screened.
            return report.result if _is_content(report.result) else _text(report.result)

        shown = copy.copy(tool)
        shown.on_invoke_tool = invoke
        shown.description, shown.params_json_schema = definition["description"], definition["inputSchema"]
        shown.output_json_schema = shown._output_type_adapter = None  # a refusal would not fit
        return shown

    async def _run(self, tool: FunctionTool, context: ToolContext[Any], call: Decision) -> Decision:
        raising = set_function_tool_failure_error_function(copy.copy(tool), None)  # or an error would pass for a result
        context.tool_arguments = _text(call.arguments)
        try:
            with holding(permit, call.permit):
                result = await raising.on_invoke_tool(context, context.tool_arguments)
        except BaseException as error:
            text = None
            if isinstance(error, Exception):
                text = await maybe_invoke_function_tool_failure_error_function(
                    function_tool=tool, context=context, error=error
                )
            if text is None:
                check_error(await self._gate.areport(call, error), error)
                raise
            result = ToolError(text)
            result.__cause__ = error  # which tells a timeout from a failure
        return await self._gate.areport(call, result)

    async def _prompt(
        self, run: RunContextWrapper[Any], _: Agent[Any], given: str | list[Any]
    ) -> GuardrailFunctionOutput:
        for text in [] if is_inside_tool() else _new_prompts(given):
            verdict = _verdict(text, await self._gate.aprompt(text, caller=self._caller(run)))
            if verdict.tripwire_triggered:
                return verdict
        return GuardrailFunctionOutput(None, False)

    async def _reply(self, run: RunContextWrapper[Any], _: Agent[Any], output: Any) -> GuardrailFunctionOutput:
        if is_inside_tool():  # it is screened as that tool's result
            return GuardrailFunctionOutput(None, False)
        text = _text(output)
        decision = vars(run).get("_tollbar_replies", {}).get(text)
        if decision is None:
            decision = await self._gate.areply(text, caller=self._caller(run))
        return _verdict(text, decision)


def _reach(roots: Iterable[Agent[Any]]) -> list[Agent[Any]]:
    found: dict[int, Agent[Any]] = {}
    waiting = [*roots]
    for agent in waiting:
        if id(agent) not in found:
            _check(agent)
            found[id(agent)] = agent
            waiting += [_target(each) if isinstance(each, Handoff) else each for each in agent.handoffs]
            waiting += [
                tool._agent_instance for tool in agent.tools if isinstance(tool, FunctionTool) and tool._agent_instance
            ]
    return [*found.values()]


def _target(handoff: Handoff[Any, Any]) -> Agent[Any]:
    agent = handoff._agent_ref and handoff._agent_ref()
    if not isinstance(agent, Agent):
        raise StartError(
            f"cannot guard the handoff {handoff.tool_name!r}: its agent is unknown; make it with handoff()"
        )
    return agent


def _check(agent: Agent[Any]) -> None:
    if not isinstance(agent, Agent) or isinstance(agent, SandboxAgent):
        raise StartError(f"cannot guard a {type(agent).__name__}: its tools do not all pass through the gate")
    if agent.mcp_servers:
        raise StartError(
            f"cannot guard the MCP servers of the agent {agent.name!r}; use `tollbar mcp`, not guard_agent"
        )
    if agent.prompt:
        raise StartError(
            f"cannot guard the agent {agent.name!r}: a stored prompt may bring hosted tools; use instructions"
        )
    check_model_settings(agent.model_settings)
    for tool in agent.tools:
        if not isinstance(tool, FunctionTool) or tool._is_codex_tool:
            raise StartError(
                f"cannot guard the tool {tool.name!r} of the agent {agent.name!r}: only function tools are checked"
            )


def _define(agents: list[Agent[Any]]) -> Definitions:
    defined: Definitions = {}
    for tool in (tool for agent in agents for tool in agent.tools if isinstance(tool, FunctionTool)):
        definition = {
            "name": tool.qualified_name,
            "description": tool.description,
            "inputSchema": tool.params_json_schema,
        }
        if defined.setdefault(tool.qualified_name, definition) != definition:
            raise StartError(f"two different tools are named {tool.qualified_name!r}; a policy cannot tell them apart")
    return defined


def _new_prompts(given: str | list[Any]) -> list[str]:
    if isinstance(given, str):
        return [given]
    newest = takewhile(lambda item: item.get("role") in ("user", "system", "developer"), reversed(given))
    contents = [item["content"] for item in newest if item["role"] == "user"][::-1]
    return [
        each if isinstance(each, str) else "\n".join(part["text"] for part in each if "text" in part)
        for each in contents
    ]


def _verdict(text: str, decision: Decision) -> GuardrailFunctionOutput:
    """A guardrail cannot rewrite, so text that needs redacting trips it too."""
    return GuardrailFunctionOutput(decision, not decision or decision.text != text)


def _parse(arguments: str) -> Any:
    try:
        return _json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments  # which is no object, so the gate records a refusal


def _text(value: Any) -> str:
    return value if isinstance(value, str) else _json.dumps(_json.plain(value, lenient=True))


def _is_content(result: Any) -> bool:
    parts = result if isinstance(result, (list, tuple)) and result else [result]
    return all(
        isinstance(part, (ToolOutputText, ToolOutputImage, ToolOutputFileContent))
        or (isinstance(part, dict) and part.get("type") in ("text", "image", "file"))
        for part in parts
    )
