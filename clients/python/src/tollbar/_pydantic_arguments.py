"""Reads what Pydantic made of a call's arguments, so that the gate judges what the tool's function gets."""

import dataclasses
import datetime
import enum
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from tollbar import _json
from tollbar._factories import key_of


def as_judged(given: dict[str, Any], validate: Callable[[], dict[str, Any]], schema: dict[str, Any]) -> dict[str, Any]:
    """Return what the tool will get, without what a `default_factory` makes anew each time, which
    no yes could match.
    """
    first = as_validated(given, validate(), schema)
    if _json.same_json(first, given):
        return first
    steady: dict[str, Any] = _steady(given, first, as_validated(given, validate(), schema))
    return steady


def _steady(given: Any, first: Any, second: Any) -> Any:
    """Drop the members that were not given, and that differ between two validations."""
    if isinstance(first, list) and isinstance(second, list) and isinstance(given, list):
        return list(map(_steady, given, first, second)) if len(given) == len(first) == len(second) else first
    if not isinstance(first, dict) or not isinstance(second, dict):
        return first
    known = given if isinstance(given, dict) else {}
    names = [
        name for name, item in first.items() if name in known or isinstance(item, dict) or item == second.get(name)
    ]
    return {name: _steady(known.get(name), first[name], second.get(name)) for name in names}


def is_as_judged(actual: Any, judged: Any) -> bool:
    """Compare plain values. An empty list or object that a `default_factory` has added is no change."""
    if isinstance(actual, dict) and isinstance(judged, dict):
        added = [item for name, item in actual.items() if name not in judged]
        is_kept = all(name in actual and is_as_judged(actual[name], item) for name, item in judged.items())
        return is_kept and all(item in ([], {}) for item in added)
    if isinstance(actual, list) and isinstance(judged, list):
        return len(actual) == len(judged) and all(map(is_as_judged, actual, judged))
    return _json.same(actual, judged)


def as_validated(given: dict[str, Any], validated: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Return the given arguments with the values that the tool's validator made of them."""
    whole: Any = validated
    if len(validated) == 1 and not validated.keys() & schema.get("properties", {}).keys():
        [whole] = validated.values()  # the schema of a function whose one parameter is a model is that model's
    members = _members(whole) or {}
    names = [name for name in members if name in given or name in schema.get("properties", {})]
    values = {name: _value(given.get(name), members[name]) for name in names}
    return given | {name: item for name, item in values.items() if item is not None}


def _value(given: Any, validated: Any) -> Any:
    """Return a validated value in JSON's types. It stays as it was given if that says the same."""
    if isinstance(validated, RootModel):
        return _value(given, validated.root)
    if isinstance(validated, Decimal) and isinstance(given, str):  # a schema lets a Decimal be written as text
        return str(validated)
    if isinstance(validated, (str, int, float, Decimal, enum.Enum)):
        return given if _json.same_json(given, validated, lenient=True) else _json.plain(validated, lenient=True)
    if isinstance(validated, (list, tuple)) and isinstance(given, (list, type(None))):
        items = given or []
        return [_value(items[i] if i < len(items) else None, item) for i, item in enumerate(validated)]
    members = _members(validated)
    if members is None:
        return _converted(given, validated)
    if not isinstance(given, (dict, type(None))):
        return given
    known = given or {}
    values = {name: _value(known.get(name), item) for name, item in members.items()}
    return known | {name: item for name, item in values.items() if item is not None}


def _converted(given: Any, validated: Any) -> Any:
    """Return the JSON form of a type such as a date, a path or a set.

    A secret or a type with no such form stays as given.
    """
    if validated is None or hasattr(validated, "get_secret_value"):
        return given
    with suppress(ValueError, TypeError):
        value = to_jsonable_python(validated)
        if isinstance(validated, (set, frozenset)):
            value = sorted(value, key=repr)
            return given if isinstance(given, list) and sorted(given, key=repr) == value else value
        return given if _spells(given, validated, value) else value
    return given


def _spells(given: Any, validated: Any, value: Any) -> bool:
    """Whether a text is only another spelling of a value: a time with no seconds, or a URL with no last slash."""
    if not isinstance(given, str):
        return False
    if isinstance(validated, (datetime.datetime, datetime.time)):
        with suppress(ValueError):
            return type(validated).fromisoformat(given.replace("Z", "+00:00")).isoformat() == validated.isoformat()
    return bool(value == given + "/")


def _members(value: Any) -> dict[str, Any] | None:
    """Return an object's members under the names that a call gives them."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return {key_of(name, field): getattr(value, name) for name, field in fields.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    return value if isinstance(value, dict) and all(isinstance(key, str) for key in value) else None
