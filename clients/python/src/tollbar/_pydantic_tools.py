"""Stands between Pydantic AI and a guarded agent's toolsets."""

import functools
import inspect
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_ai import ApprovalRequired, ModelRetry, RunContext, ToolDefinition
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
from tollbar._caller import current_permit
from tollbar._defaults import with_defaults
from tollbar._pydantic_arguments import as_judged, is_as_judged
from tollbar._pydantic_calls import Calls
from tollbar._transport import StartError

# Stands in for a tool's own validator until the gate has added the bound arguments.
_ANY_OBJECT: Any = TypeAdapter(dict[str, Any]).validator
# The key, in a definition's metadata, that marks a tool of GuardedToolset.
# Its value says whether the model may see the tool.
_SHOWN = "tollbar/shown"


@dataclass(kw_only=True)
class _GuardedTool(ToolsetTool[Any]):
    original: ToolsetTool[Any]


@dataclass
class GuardedToolset(WrapperToolset[Any]):
    """Lists the tools inside it to the gate, and runs only their allowed calls."""

    calls: Calls

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await self.wrapped.get_tools(ctx)
        self.wrapped.apply(_send_permits)
        self.calls.toolbox.add({name: define(tool.tool_def) for name, tool in tools.items()})
        seen = await self.calls.toolbox.avisible(self.calls.caller) or {}
        return {name: _guarded(tool, seen.get(name)) for name, tool in tools.items()}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if not ctx.tool_call_approved and await _wants_approval(self.wrapped, name, tool_args, ctx):
            raise ApprovalRequired  # now, or the call would be charged both before and after the answer
        original = tool.original if isinstance(tool, _GuardedTool) else (await self.wrapped.get_tools(ctx))[name]
        schema = original.tool_def.parameters_json_schema
        is_mcp = _is_mcp(original.tool_def)  # its server applies the defaults
        shown = tool.tool_def.parameters_json_schema  # which lacks the bound arguments
        given = tool_args if is_mcp else with_defaults(tool_args, shown, schema.get("$defs", {}))
        expected = given
        with suppress(Exception):  # a bound argument may be missing; `run` validates again, and raises then
            expected = as_judged(given, lambda: _validate(original, given, ctx), schema)
        # A member that was not given and is not shown is bound, so the gate sets it.
        expected = {key: item for key, item in expected.items() if key in given or key in shown.get("properties", {})}

        async def run(judged: dict[str, Any]) -> Any:
            # What the gate left alone is validated from its first form, so that no validator applies twice.
            kept = [key for key in expected if key in judged and _json.same_json(expected[key], judged[key])]
            source = {key: item for key, item in judged.items() if key not in kept}
            source |= {key: given[key] for key in kept if key in given}
            arguments = _validate(original, source, ctx)
            validations = iter([arguments])  # so that what is compared is what runs
            actual = as_judged(source, lambda: next(validations, None) or _validate(original, source, ctx), schema)
            changed = [key for key in {*kept, *actual.keys() - judged.keys()} if _differs(key, actual, judged)]
            if changed:
                raise ModelRetry(
                    f"Not run: a default or validator would change {sorted(changed)} "
                    "after the gate has judged the call. "
                    "Write out every member, in its final form."
                )
            return await self._run(name, arguments, ctx, original)

        return await self.calls.make(name, expected, tool_args, ctx, run)

    async def _run(self, name: str, arguments: dict[str, Any], ctx: RunContext[Any], original: ToolsetTool[Any]) -> Any:
        """Give the validated arguments to the tool's `args_validator`, and then to the tool."""
        if original.args_validator_func is not None:
            checked = original.args_validator_func(ctx, **arguments)
            if inspect.isawaitable(checked):
                await checked
        return await self.wrapped.call_tool(name, arguments, ctx, original)


def _validate(tool: ToolsetTool[Any], arguments: dict[str, Any], ctx: RunContext[Any]) -> Any:
    try:
        return tool.args_validator.validate_json(_json.dumps(_json.plain(arguments)), context=ctx.validation_context)
    except ValidationError as error:
        raise ModelRetry(error.json(include_url=False, include_input=False)) from error  # the input has bound values


def _is_mcp(tool: ToolDefinition) -> bool:
    return "annotations" in (tool.metadata or {})


def _differs(key: str, actual: dict[str, Any], judged: dict[str, Any]) -> bool:
    now, before = ({key: each[key]} if key in each else {} for each in (actual, judged))
    return not is_as_judged(_json.plain(now), _json.plain(before))


def is_added(tool: ToolDefinition, ctx: RunContext[Any]) -> bool:
    """Whether another capability's wrapper added a tool outside GuardedToolset.

    Pydantic AI's own additions do not count, since they only find or call the guarded tools.
    """
    if _SHOWN in (tool.metadata or {}) or tool.tool_kind in ("tool-search", "capability-load"):
        return False
    managed = (ctx.tool_manager.tools or {}).get(tool.name) if ctx.tool_manager else None
    return managed is None or type(managed.toolset).__name__ != "DefinitionGate"


def is_hidden(tool: ToolDefinition) -> bool:
    return (tool.metadata or {}).get(_SHOWN) is False


def define(tool: ToolDefinition) -> dict[str, Any]:
    if tool.kind == "external":
        raise StartError(f"cannot guard the tool {tool.name!r}: it runs outside the agent; make it a function tool")
    is_mcp = _is_mcp(tool)  # such a schema is the server's, and is pinned as it is
    schema = tool.parameters_json_schema if is_mcp else _with_closed_models(tool.parameters_json_schema)
    return {"name": tool.name, "description": tool.description or "", "inputSchema": schema}


def _with_closed_models(schema: dict[str, Any]) -> dict[str, Any]:
    """Refuse the keys that a nested model does not declare.

    Pydantic may read one as an alias of a field that a rule checks.
    """
    if "$defs" not in schema:
        return schema
    models = {name: each for name, each in schema["$defs"].items() if isinstance(each, dict) and "properties" in each}
    closed = {name: {"additionalProperties": False, **model} for name, model in models.items()}
    return {**schema, "$defs": schema["$defs"] | closed}


def _guarded(tool: ToolsetTool[Any], seen: dict[str, Any] | None) -> _GuardedTool:
    """Give a tool the definition that the model may see.

    A hidden one stays, since an unknown tool's call uses up a retry.
    """
    own = tool.tool_def
    if seen is None:
        shown = replace(own, metadata={**(own.metadata or {}), _SHOWN: False}, defer_loading=False)
    else:
        marked = replace(own, metadata={**(own.metadata or {}), _SHOWN: True})
        shown = replace(marked, description=seen.get("description") or None, parameters_json_schema=seen["inputSchema"])
    return _GuardedTool(
        toolset=tool.toolset, tool_def=shown, max_retries=tool.max_retries, args_validator=_ANY_OBJECT, original=tool
    )


async def _wants_approval(
    toolset: AbstractToolset[Any], name: str, arguments: dict[str, Any], ctx: RunContext[Any]
) -> bool:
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


def _send_permits(toolset: Any) -> None:
    """Make an MCP toolset put the running call's permit in `_meta`. Its own `process_tool_call` still runs."""
    mcp = sys.modules.get("pydantic_ai.mcp")  # which needs an extra
    if mcp is None or not isinstance(toolset, mcp.MCPToolset):
        return
    if getattr(toolset.process_tool_call, "func", None) is not _call_with_permit:
        toolset.process_tool_call = functools.partial(_call_with_permit, toolset.process_tool_call)


async def _call_with_permit(
    own_hook: Any, ctx: RunContext[Any], call_tool: Any, name: str, arguments: dict[str, Any]
) -> Any:
    async def send(name: str, args: dict[str, Any], *, metadata: dict[str, Any] | None = None) -> Any:
        permit = current_permit()
        return await call_tool(
            name, args, metadata={**(metadata or {}), "tollbar/permit": permit} if permit else metadata
        )

    return await (send(name, arguments) if own_hook is None else own_hook(ctx, send, name, arguments))
