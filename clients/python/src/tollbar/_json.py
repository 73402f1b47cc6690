"""JSON in which every digit survives."""

import dataclasses
import datetime
import enum
import json
import math
import os
import uuid
from collections.abc import Mapping
from decimal import Decimal
from json.encoder import encode_basestring_ascii as quote
from typing import Any


def plain(value: Any, lenient: bool = False) -> Any:
    """Copy a value as JSON's own types. If lenient, what has no JSON form becomes its text."""
    if type(value) is str:  # most values are
        return value
    if isinstance(value, enum.Enum):
        return plain(value.value, lenient)
    if value is None or isinstance(value, (str, bool, int)):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return Decimal(float.__repr__(value))
    if isinstance(value, Decimal) and value.is_finite():
        return value
    if isinstance(value, Mapping):
        members = {
            key if isinstance(key, str) else str(plain(key, lenient)): plain(item, lenient)
            for key, item in value.items()
        }
        if len(members) != len(value):
            raise ValueError("two of its keys are the same as text")
        return members
    if isinstance(value, (list, tuple, set, frozenset)):
        return [plain(item, lenient) for item in value]
    return _plain_object(value, lenient)


def _plain_object(value: Any, lenient: bool) -> Any:
    if not isinstance(value, type):
        if hasattr(value, "model_dump"):
            return plain(value.model_dump(by_alias=True), lenient)
        if dataclasses.is_dataclass(value):
            return {field.name: plain(getattr(value, field.name), lenient) for field in dataclasses.fields(value)}
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if lenient and isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    if lenient or isinstance(value, uuid.UUID):
        return str(value)
    raise ValueError(f"{value if isinstance(value, (float, Decimal)) else type(value).__name__} has no JSON form")


def dumps(value: Any) -> str:
    """Write what `plain` returned."""
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, dict):
        return "{" + ",".join(f"{quote(key)}:{dumps(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(dumps, value)) + "]"
    if type(value) is int:  # Python will not itself write more than 4,300 digits
        value = Decimal(value)
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise ValueError("a key is repeated")
    return members


def _no_constant(name: str) -> Any:
    raise ValueError(f"{name} is no JSON number")


def _integer(digits: str) -> int:
    return int(Decimal(digits))  # int alone stops at 4,300 digits


_decoder = json.JSONDecoder(
    parse_float=Decimal, parse_int=_integer, parse_constant=_no_constant, object_pairs_hook=_unique
)


def loads(text: str | bytes) -> Any:
    """Read strictly, with a Decimal for each number that is not whole."""
    return _decoder.decode(text if isinstance(text, str) else text.decode())


def same(a: Any, b: Any) -> bool:
    """Compare plain values, for which Python alone would take True for 1."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(item, b[key]) for key, item in a.items())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, bool) == isinstance(b, bool) and bool(a == b)


def same_json(a: Any, b: Any, lenient: bool = False) -> bool:
    """Whether two values of any type have the same JSON form."""
    return same(plain(a, lenient), plain(b, lenient))


def restore(original: Any, judged: Any) -> Any:
    """Return what the gate passed on, made of the sender's own objects wherever those still say the same."""
    if type(original) is dict and isinstance(judged, dict) and all(isinstance(key, str) for key in original):
        return {key: restore(original.get(key), item) for key, item in judged.items()}
    if type(original) is list and isinstance(judged, list) and len(original) == len(judged):
        return list(map(restore, original, judged))
    if same(plain(original, lenient=True), judged):
        return original
    return _with_floats(judged)


def _with_floats(value: Any) -> Any:
    """Frameworks cannot encode a Decimal, so one stays only where a float would lose a digit."""
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_floats, value))
    return float(value) if isinstance(value, Decimal) and Decimal(repr(float(value))) == value else value
