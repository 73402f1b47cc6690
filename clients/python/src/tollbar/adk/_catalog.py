"""Tells the gate of an app's tools, and shows the model what the gate answers."""

from collections.abc import Iterable
from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.genai import types

from tollbar._adapter import Definitions
from tollbar._defaults import defaults_of
from tollbar._factories import fields_of, with_factories
from tollbar._transport import StartError
from tollbar.adk import _internals


def define(tools: Iterable[BaseTool]) -> Definitions:
    definitions: Definitions = {}
    for tool in tools:
        declared = None if _internals.is_control_tool(tool) else _internals.declaration(tool)
        if declared is None:
            continue
        parts = {"description", "parameters", "parameters_json_schema"}
        definition = declared.model_dump(mode="json", by_alias=True, exclude_none=True, include=parts) | {
            "name": tool.name
        }
        if declared.parameters is None and declared.parameters_json_schema is None:
            definition["parametersJsonSchema"] = {"type": "object", "properties": {}}
        if definitions.setdefault(tool.name, definition) != definition:
            raise StartError(f"Tollbar cannot tell two different tools named {tool.name} apart. Rename one.")
    return definitions


def defaults(tool: BaseTool, arguments: dict[str, Any]) -> dict[str, Any] | None:
    """Return a function's defaults, which its declaration may leave out.

    Any other tool, as of an MCP server, has None.
    """
    if not isinstance(tool, FunctionTool):
        return None
    whole: dict[str, Any] = defaults_of(tool.func) | with_factories(arguments, fields_of(tool.func))
    return whole


def narrow(request: LlmRequest, visible: Definitions) -> None:
    """Hidden tools stay in `tools_dict`, so that a call of one is judged and recorded."""
    groups: list[Any] = []
    for group in request.config.tools or ():
        if isinstance(group, types.Tool) and group.function_declarations:
            shown = [_show(declared, request, visible) for declared in group.function_declarations]
            group = group.model_copy(update={"function_declarations": list(filter(None, shown)) or None})
        if group != types.Tool():
            groups.append(group)
    request.config.tools = groups or None


def _show(
    declared: types.FunctionDeclaration, request: LlmRequest, visible: Definitions
) -> types.FunctionDeclaration | None:
    tool = request.tools_dict.get(declared.name or "")
    if tool is not None and _internals.is_control_tool(tool):
        return declared
    if tool is None or tool.name not in visible:
        return None
    given = types.FunctionDeclaration.model_validate(visible[tool.name]).model_copy(deep=True)
    _internals.fence(tool, given)
    parts = ("description", "parameters", "parameters_json_schema")
    return declared.model_copy(
        update={part: getattr(given, part) for part in parts if getattr(declared, part) is not None}
    )
