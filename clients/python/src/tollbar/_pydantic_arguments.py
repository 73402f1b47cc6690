"""Reads what Pydantic made of a call's arguments, so that the gate judges what the tool's function gets."""

import dataclasses
import enum
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, RootModel

from tollbar import _json


def with_defaults(written: Any, schema: Any, models: dict[str, Any]) -> Any:
    """Add a schema's defaults at every depth. `models` is its `$defs`. A default of None is no value, and is left out."""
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


def as_validated(given: dict[str, Any], validated: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Return the given arguments with the values that the tool's validator made of them."""
    whole: Any = validated
    if len(validated) == 1 and not validated.keys() & schema.get("properties", {}).keys():
        [whole] = validated.values()  # the schema of a function whose one parameter is a model is that model's
    members = _members(whole) or {}
    return {name: _value(item, members[name]) if name in members else item for name, item in given.items()}


def _value(given: Any, validated: Any) -> Any:
    """Follow text, numbers and booleans. Any other type, such as a date or a secret, stays as it was given."""
    if isinstance(validated, RootModel):
        return _value(given, validated.root)
    if isinstance(validated, Decimal) and isinstance(given, str):  # a schema lets a Decimal be written as text
        return str(validated)
    if isinstance(validated, (str, int, float, Decimal, enum.Enum)):
        is_same = _json.same(_json.plain(given, lenient=True), _json.plain(validated, lenient=True))
        return given if is_same else _json.plain(validated, lenient=True)
    if isinstance(validated, (list, tuple)) and isinstance(given, (list, type(None))):
        items = given or []
        return [_value(items[i] if i < len(items) else None, item) for i, item in enumerate(validated)]
    members = _members(validated)
    if members is None or not isinstance(given, (dict, type(None))):
        return given
    known = given or {}
    names = [name for name in members if name in known or name not in _made_anew(validated)]
    values = {name: _value(known.get(name), members[name]) for name in names}
    return known | {name: item for name, item in values.items() if item is not None}


def _members(value: Any) -> dict[str, Any] | None:
    """Return an object's members under the names that a call gives them."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return {_name(name, field): getattr(value, name) for name, field in fields.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    return value if isinstance(value, dict) and all(isinstance(key, str) for key in value) else None


def _made_anew(value: Any) -> set[str]:
    """Name the members with a `default_factory`. It may give another value each time, which no yes would match."""
    if isinstance(value, BaseModel):
        return {_name(name, field) for name, field in type(value).model_fields.items() if field.default_factory}
    if dataclasses.is_dataclass(value):
        return {field.name for field in dataclasses.fields(value) if field.default_factory is not dataclasses.MISSING}
    return set()


def _name(name: str, field: Any) -> str:
    return field.validation_alias if isinstance(field.validation_alias, str) else name
