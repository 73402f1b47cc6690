"""Tells the gate of an app's tools, and shows the model what the gate answers."""

import logging
import time
from collections.abc import Iterable
from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from tollbar._caller import Caller, acting, layered
from tollbar._gate import Gate
from tollbar._transport import StartError
from tollbar.adk import _internals

log = logging.getLogger("tollbar")

Definitions = dict[str, dict[str, Any]]

# How soon the model sees the effect of `tollbar pin` or a new policy. Calls are always judged afresh.
KEEP_SECONDS = 60.0


def _define(tools: Iterable[BaseTool]) -> Definitions:
    definitions: Definitions = {}
    for tool in tools:
        declared = None if _internals.is_plumbing(tool) else _internals.declaration(tool)
        if declared is None:
            continue
        parts = {"description", "parameters", "parameters_json_schema"}
        definition = declared.model_dump(mode="json", by_alias=True, exclude_none=True, include=parts) | {"name": tool.name}
        if declared.parameters is None and declared.parameters_json_schema is None:
            definition["parametersJsonSchema"] = {"type": "object", "properties": {}}
        if definitions.setdefault(tool.name, definition) != definition:
            raise StartError(f"Tollbar cannot tell two different tools named {tool.name} apart. Rename one.")
    return definitions


class Catalog:
    """Every listing holds all the tools known so far, since the gate pins the first one as complete."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._known: Definitions = {}
        self._answers: dict[str, Definitions] = {}
        self._expiry = 0.0

    def add(self, tools: Iterable[BaseTool]) -> None:
        known = self._known | _define(tools)
        if known != self._known:
            self._known, self._answers = known, {}

    async def visible(self, caller: Caller) -> Definitions | None:
        """Return what the caller's model may see, or None if the gate took no listing."""
        if time.monotonic() > self._expiry:
            self._answers, self._expiry = {}, time.monotonic() + KEEP_SECONDS
        whole = layered(acting.get(), caller)
        answers, key = self._answers, repr((whole.agent, whole.user, whole.grants))
        if key not in answers:
            listing = await self._gate.atools(list(self._known.values()), caller=caller)
            if not listing:
                log.error("the gate took no list of tools, so all are withheld: %s", listing.message)
                return None
            for evaluation in listing.evaluations:
                log.warning("%s", evaluation.get("rationale"))
            answers[key] = {definition["name"]: definition for definition in listing.tools}
        return answers[key]

    async def narrow(self, request: LlmRequest, caller: Caller) -> None:
        """Hidden tools stay in `tools_dict`, so that a call of one is judged and recorded."""
        self.add(request.tools_dict.values())
        visible = await self.visible(caller) or {}
        groups: list[Any] = []
        for group in request.config.tools or ():
            if isinstance(group, types.Tool) and group.function_declarations:
                shown = [self._show(declared, request, visible) for declared in group.function_declarations]
                group = group.model_copy(update={"function_declarations": list(filter(None, shown)) or None})
            if group != types.Tool():
                groups.append(group)
        request.config.tools = groups or None

    def _show(
        self, declared: types.FunctionDeclaration, request: LlmRequest, visible: Definitions
    ) -> types.FunctionDeclaration | None:
        tool = request.tools_dict.get(declared.name or "")
        if tool is not None and _internals.is_plumbing(tool):
            return declared
        if tool is None or tool.name not in visible:
            return None
        given = types.FunctionDeclaration.model_validate(visible[tool.name]).model_copy(deep=True)
        _internals.fence(tool, given)
        parts = ("description", "parameters", "parameters_json_schema")
        return declared.model_copy(update={part: getattr(given, part) for part in parts if getattr(declared, part) is not None})
