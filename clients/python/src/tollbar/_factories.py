"""Finds the defaults that no schema shows: those that a `default_factory` of Pydantic or of a dataclass makes."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from tollbar import _json

Fields = Mapping[str, FieldInfo]


def fields_of(source: Any) -> Fields:
    """Return the fields of a model or a dataclass, or the parameters of a function. Anything else has none."""
    if isinstance(source, type) and issubclass(source, BaseModel):
        return source.model_fields
    if isinstance(source, type) and dataclasses.is_dataclass(source):
        defaults: dict[str, Any] = {
            field.name: field.default if isinstance(field.default, FieldInfo) else field
            for field in dataclasses.fields(source)
        }
    elif inspect.isroutine(source):
        defaults = {name: parameter.default for name, parameter in inspect.signature(source).parameters.items()}
    else:
        return {}
    hints = _hints(source)
    return {
        name: FieldInfo.from_annotated_attribute(hints.get(name, Any), default)
        if isinstance(default, (FieldInfo, dataclasses.Field))
        else FieldInfo.from_annotation(hints.get(name, Any))
        for name, default in defaults.items()
    }


def _hints(source: Callable[..., Any]) -> dict[str, Any]:
    try:
        return get_type_hints(source, include_extras=True)
    except (NameError, TypeError):  # a type that is imported only for a type checker
        return dict(getattr(source, "__annotations__", {}))


def key_of(name: str, field: FieldInfo) -> str:
    """Return the name under which a call gives a field."""
    return field.validation_alias if isinstance(field.validation_alias, str) else name


def with_factories(written: Any, fields: Fields) -> Any:
    """Add what the factories of the missing fields make, at every depth."""
    if not isinstance(written, dict):
        return written
    whole = dict(written)
    for name, field in fields.items():
        key = key_of(name, field)
        given = [each for each in (key, name) if each in written]
        if given:
            whole[given[0]] = _completed(written[given[0]], field.annotation)
        elif (value := _made_by(field)) is not None:
            whole[key] = value
    return whole


def _completed(written: Any, annotation: Any) -> Any:
    if not isinstance(written, (dict, list)):
        return written
    origin, inner = get_origin(annotation), [each for each in get_args(annotation) if each not in (NoneType, ...)]
    if origin is Annotated or origin in (Union, UnionType) and len(inner) == 1:
        return _completed(written, inner[0])
    if isinstance(written, list):
        return [_completed(item, inner[0]) for item in written] if len(inner) == 1 else written
    if origin in (dict, Mapping) and len(inner) == 2:
        return {name: _completed(item, inner[1]) for name, item in written.items()}
    return with_factories(written, fields_of(annotation))


def _made_by(field: FieldInfo) -> Any:
    """Return what a field's factory makes, or None if that differs each time, since no approval
    could then match a call.
    """
    factory: Any = field.default_factory
    if factory is None:
        return None
    with suppress(TypeError, ValueError):  # it needs the other arguments, or its value has no JSON form
        value = factory()
        if _json.plain(value) == _json.plain(factory()):
            return value
    return None
