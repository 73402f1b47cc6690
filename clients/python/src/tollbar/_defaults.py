"""Finds the defaults that a tool would apply, so that the gate judges them too."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tollbar import _json


def with_defaults(written: Any, schema: Any, models: dict[str, Any]) -> Any:
    """Add a schema's defaults at every depth.

    `models` is its `$defs`. A default of None is no value, and is left out.
    """
    if not isinstance(schema, dict) or not isinstance(written, (dict, list)):
        return written
    choices = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    if len(choices) == 1:
        return with_defaults(written, choices[0], models)
    schema = models.get(schema.get("$ref", "").removeprefix("#/$defs/"), schema)
    if isinstance(written, list):
        return [with_defaults(item, schema.get("items"), models) for item in written]
    properties = {name: each for name, each in schema.get("properties", {}).items() if isinstance(each, dict)}
    defaults = {name: each["default"] for name, each in properties.items() if each.get("default") is not None}
    return defaults | {name: with_defaults(item, properties.get(name), models) for name, item in written.items()}


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Return a function's defaults.

    None is no value, and an object with no JSON form is none that a rule could read.
    """
    defaults = {}
    for name, parameter in inspect.signature(function).parameters.items():
        with suppress(ValueError, RecursionError):
            if parameter.default is not parameter.empty and _json.plain(parameter.default) is not None:
                defaults[name] = parameter.default
    return defaults


def completed(arguments: Any, shown: dict[str, Any], defaults: dict[str, Any]) -> Any:
    """Add `defaults`, and those in a definition as the model is shown it.

    That lacks the arguments which the gate binds.

    `defaults` may also hold a given argument, with the defaults inside it filled in.
    """
    schema = shown.get("inputSchema") or shown.get("parametersJsonSchema") or shown.get("parameters") or {}
    if not isinstance(arguments, dict):
        return arguments
    open_to_model = {name: value for name, value in defaults.items() if name in schema.get("properties", {})}
    return with_defaults(arguments | open_to_model, schema, schema.get("$defs", {}))
