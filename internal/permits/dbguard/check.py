import base64
import json
import re
from datetime import datetime
from decimal import Decimal
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils

Row = dict[str, Any]

PLAIN_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
UUID = re.compile(r"[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")
CLOCK = re.compile(r"[0-9]{2}:[0-9]{2}")
INSTANT = re.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2})"
    r"(?:[T ]([0-9]{2}:[0-9]{2})(?:(:[0-9]{2})(\.[0-9]+)?)?(?:Z| ?([-+][0-9]{2}):?([0-9]{2})?)?)?"
)


class Refused(Exception):
    pass


def unique(pairs: list[tuple[str, Any]]) -> Row | tuple[Any, ...]:
    """An object with a duplicate key equals nothing that can be signed."""
    members = dict(pairs)
    return members if len(members) == len(pairs) else tuple(pairs)


def parse(text: str) -> Any:
    return json.loads(text, parse_float=Decimal, parse_int=Decimal, object_pairs_hook=unique)


def decode(part: str) -> bytes:
    raw = base64.urlsafe_b64decode(part + "==")
    if base64.urlsafe_b64encode(raw).rstrip(b"=").decode() != part:
        raise ValueError("another spelling")
    return raw


def equal(a: Any, b: Any) -> bool:
    """Python's own == takes True for 1."""
    if type(a) is not type(b):
        return False
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(equal(a[name], b[name]) for name in a)
    if isinstance(a, list):
        return len(a) == len(b) and all(map(equal, a, b))
    return bool(a == b)


def instant(text: str) -> tuple[datetime, str]:
    parts = INSTANT.fullmatch(text)
    if not parts:
        raise ValueError("not a time")
    day, clock, seconds, fraction, hours, minutes = parts.groups()
    whole = datetime.fromisoformat(f"{day}T{clock or '00:00'}{seconds or ''}{hours or '+00'}:{minutes or '00'}")
    return whole, (fraction or "").rstrip(".0")


def spells(text: Any, value: Any) -> bool:
    """Whether a text is a number or a container, written out."""
    if not isinstance(text, str):
        return False
    if isinstance(value, Decimal):
        return bool(PLAIN_DECIMAL.fullmatch(text)) and value == Decimal(text)
    return isinstance(value, (list, dict)) and equal(value, parse(text))


def same(signed: Any, stored: Any, kind: str) -> bool:
    """A column's type may respell a value, but may not round it or cut it. Text and JSON respell nothing.

    `Same` in internal/permits must agree with this.
    """
    if equal(signed, stored):
        return True
    try:
        if kind == "text":
            return format(signed, "f") == stored if isinstance(signed, Decimal) else spells(stored, signed)
        if kind == "json":
            return isinstance(stored, (list, dict)) and spells(signed, stored)
        if isinstance(signed, bool):
            return equal(Decimal(signed), stored)
        if not isinstance(signed, str) or not isinstance(stored, str):
            return spells(signed, stored)
        if UUID.fullmatch(signed):
            return signed.lower() == stored
        return signed + ":00" == stored if CLOCK.fullmatch(signed) else instant(signed) == instant(stored)
    except ValueError:
        return False


def verify(der: bytes, algorithm: str, message: bytes, signature: bytes) -> None:
    key = serialization.load_der_public_key(der)
    if algorithm == "EdDSA" and isinstance(key, ed25519.Ed25519PublicKey):
        key.verify(signature, message)
    elif algorithm == "ES256" and isinstance(key, ec.EllipticCurvePublicKey) and len(signature) == 64:
        r, s = int.from_bytes(signature[:32], "big"), int.from_bytes(signature[32:], "big")
        key.verify(utils.encode_dss_signature(r, s), message, ec.ECDSA(hashes.SHA256()))
    else:
        raise InvalidSignature


def open_permit(plpy: Any, token: str | None) -> Row:
    if not token:
        raise Refused("there is none")
    try:
        head, payload, signature = token.split(".")
        header = parse(decode(head).decode())
        if not re.fullmatch(r"k_[0-9a-f]+", header["kid"]):
            raise ValueError("not one of our keys")
        found = plpy.execute("SELECT * FROM tollbar.keys WHERE id = " + plpy.quote_literal(header["kid"]))
        if not found:
            raise Refused("its key is unknown; `tollbar permit sql --keys-only` prints the keys to install")
        if found[0]["revoked"]:
            raise Refused("its key is revoked")
        verify(found[0]["public"], header["alg"], f"{head}.{payload}".encode(), decode(signature))
        claims: Row = parse(decode(payload).decode())
        if claims["iss"] != "tollbar" or claims["agent"].encode() != found[0]["agent"]:
            raise Refused("it is not signed with its own agent's key")
    except InvalidSignature:
        raise Refused("its signature is wrong") from None
    except (ValueError, TypeError, KeyError):
        raise Refused("it is not a permit") from None
    return claims


def check_columns(write: Row, old: Row | None, new: Row | None, columns: Row) -> None:
    row = new or old or {}
    for name, signed in write["columns"].items():
        if name not in row or not same(signed, row[name], columns[name]["kind"]):
            # The writer may not be allowed to read the row that it deletes.
            found = f"it is {row.get(name)!s:.80}, and " if new else ""
            raise Refused(f"{name} is not what it says: {found}the permit has {signed!s:.80}")
    if old is None or new is None:
        return
    free = {*write["columns"], *write.get("unchecked", []), "permit"}
    for name in new:
        if equal(old[name], new[name]):
            continue
        if name in write["key"]:
            raise Refused(f"it is for another {name}, which is the permit's `key` in the policy")
        if name not in free and not columns[name]["generated"]:
            raise Refused(f"it does not let {name} change")


def permit_id(row: Row | None) -> str | None:
    """The row's permit was verified when it was written, or else an audit will say so."""
    try:
        return str(parse(decode(row["permit"].split(".")[1]).decode())["jti"]) if row else None
    except (ValueError, TypeError, LookupError, AttributeError):
        return None


def check_permit(
    plpy: Any,
    token: str | None,
    table: str,
    operation: str,
    old_row: str | None,
    new_row: str | None,
    columns: str,
    now: Decimal,
) -> tuple[str | None, str | None, str | None]:
    """Returns the permit's id and that of the permit which it replaces, or else why it is refused."""
    old, new = parse(old_row or "null"), parse(new_row or "null")
    try:
        if old and new and old["permit"] == new["permit"]:
            raise Refused("the update must set the column permit to a permit of its own")
        claims = open_permit(plpy, token)
        if now >= claims["exp"]:
            raise Refused("it has expired")
        write = claims.get("write")
        if not write:
            raise Refused("it names no table")
        if (write["table"], write["operation"]) != (table, operation):
            raise Refused(f"it is for one {write['operation']} on {write['table']}")
        check_columns(write, old, new, parse(columns))
    except Refused as refusal:
        return None, None, str(refusal)
    return claims["jti"], permit_id(old), None
