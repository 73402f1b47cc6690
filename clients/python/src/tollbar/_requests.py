"""Refuses the settings and history items with which a request to a model could bring tools that the gate cannot judge.

Providers add fields all the time, and most are settings such as top_k. So an unknown field passes only if it is made of
plain settings: no list of objects, no object that names something or switches it on, and no word for a tool.
The model proxy has the same rules, in internal/front/model/settings.go and unknown.go.
"""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from tollbar._transport import StartError

# Globs of the fields that hold the client's own data, a schema or a choice. They are not searched.
_DATA_FIELDS = (
    "*metadata*", "*Metadata", "labels", "*schema", "*Schema", "properties", "$defs", "guided_*", "logit_bias",
    "tool_choice", "safeguards", "*headers", "*credentials", "*drop_params", "allowed_openai_params", "ls_*",
)  # fmt: skip
# Globs of the fields that bring no tool, although their words or their shape would suggest one.
_KNOWN_SETTINGS = (
    "parallel_tool_calls", "max_tool_calls", "function_call", "tool_stream", "toolConfig", "tool_config",
    "system", "systemInstruction", "system_instruction", "prediction", "documents", "audio", "include",
    "text", "response_format", "output_config", "outputConfig", "output_format", "structured_outputs", "grammar",
    "generationConfig", "generation_config", "safetySettings", "safety_settings", "moderation", "use_beam_search",
    "thinking", "reasoning", "context_management", "compaction", "cache_control*", "cacheControl", "stop",
    "stop_sequences", "thread", "resumption", "server_timeout_minutes", "billing_policy", "models", "provider",
    "lora", "retry", "tags", "user_agent", "betas", "anthropic_beta",
)  # fmt: skip
# Settings that replace the history which was checked, or name one that the provider stores.
_REPLACING = {"input", "messages", "contents", "prompt", "conversation"}

# These are in the names of calls and declarations.
_TOOL_WORDS = re.compile("tool|function|mcp|plugin", re.IGNORECASE)
# These are in the names of the fields with which providers switch on tools of their own.
_HOSTED_WORDS = re.compile(
    "tool|function|mcp|plugin|agent|skill|connector|extension|capabilit|server|search|brows|web$|fetch|retriev|grounding|"
    "data_?source|interpreter|execution|sandbox|container|shell|computer|compound|cached",
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(r"[\w.-]{1,64}")

# An object with one of the identity keys names something, and one with one of the switch keys turns it on.
_IDENTITY_KEYS = {"type", "name", "id", "url", "uri", "endpoint", "command"}
_SWITCH_KEYS = {"enabled", "enable"}
# The formats have declarations under the tool keys, and a function's schema under the schema keys.
_TOOL_KEYS = {"tool", "tools", "functions", "functionDeclarations", "function_declarations", "mcp_servers"}
_SCHEMA_KEYS = {"parameters", "input_schema", "inputSchema", "parametersJsonSchema"}

# The types of item and block that only tell of a call or a result, or name a tool that is on offer.
_PAST_TYPE = re.compile(r".*(_call|_call_output|_call_chunk|_use|_result|_reference)")
# The members that do likewise, or that hold a message's content.
_PAST_KEY = re.compile("calls?(_|$)|output|result|^(content|value|json|input|args|arguments|parsed.*)$", re.IGNORECASE)


def refusal(what: str, name: object) -> StartError:
    return StartError(
        f"cannot guard the {what} {name!r}: it could declare or run a tool that the gate cannot judge; remove it"
    )


def check_settings(settings: object) -> None:
    """Raise StartError if a mapping of a request's extra fields might bring a tool. Anything else has no fields."""
    for name, value in settings.items() if isinstance(settings, Mapping) else ():
        if name == "extra_body":
            check_settings(value)
        elif name in _REPLACING and value or _may_bring_tool(str(name), value):
            raise refusal("setting", name)


def _matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def _may_bring_tool(name: str, value: Any) -> bool:
    """Whether a field is anything but plain settings."""
    if _matches(name, _DATA_FIELDS + _KNOWN_SETTINGS):
        return _declares_tool(name, value)
    if value is None or value is False or isinstance(value, (str, list, tuple)) and not value:
        return False
    if _HOSTED_WORDS.search(name) or name in _SWITCH_KEYS:
        return True
    if isinstance(value, (list, tuple)):
        return any(_may_list_tool(name, item) for item in value)
    members = value.items() if isinstance(value, Mapping) else ()
    return any(
        key in _IDENTITY_KEYS and inner is not None or _may_bring_tool(str(key), inner) for key, inner in members
    )


def _may_list_tool(name: str, item: object) -> bool:
    if name == "fallbacks":  # each is a model's name, or fields that replace the request's
        return _may_bring_tool(name, item)
    if isinstance(item, str):
        return bool(_IDENTIFIER.fullmatch(item) and _HOSTED_WORDS.search(item))
    return isinstance(item, Mapping) or _may_bring_tool(name, item)


def _declares_tool(name: str, value: Any) -> bool:
    """Whether a member holds, at any depth, a list of tools or a function's definition."""
    if isinstance(value, (list, tuple)):
        return any(_declares_tool(name, item) for item in value)
    if not isinstance(value, Mapping) or _matches(name, _DATA_FIELDS):
        return False
    if name in _TOOL_KEYS or "name" in value and _SCHEMA_KEYS & value.keys():
        return True
    return any(_declares_tool(str(key), inner) for key, inner in value.items())


def check_history(items: Iterable[object]) -> None:
    """Raise StartError if one of a history's items, or a block of its content, might declare a tool."""
    for item in items:
        if not isinstance(item, Mapping):
            continue
        kind = str(item.get("type", ""))
        if _TOOL_WORDS.search(kind) and not _PAST_TYPE.fullmatch(kind):
            raise refusal("history item", kind)
        for key, value in item.items():
            is_filled = isinstance(value, (Mapping, list, tuple)) and len(value) > 0
            if (
                is_filled
                and not _PAST_KEY.search(str(key))
                and (_TOOL_WORDS.search(str(key)) or _declares_tool(str(key), value))
            ):
                raise refusal("history item", kind or key)
        content = item.get("content")
        check_history(content if isinstance(content, (list, tuple)) else ())
        check_history(
            [item.get("value")] if kind == "non_standard" else ()
        )  # LangChain's wrapper of a provider's block
