"""Lets a tool refuse a call that did not pass the gate. It needs the extra `permit`."""

import base64
import json
import time
from collections.abc import Mapping
from typing import Any

from tollbar import _json

try:
    import jwt
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519
except ImportError as error:
    raise ImportError("tollbar.permit needs PyJWT and cryptography; install tollbar with its extra `permit`") from error

__all__ = ["InvalidPermit", "verify"]

_CLAIMS = {
    "iss": str, "jti": str, "iat": int, "exp": int, "agent": str, "user": str, "tool": str,
    "arguments": dict, "record": int,
}  # fmt: skip
_NOT_A_PERMIT = "it is not a permit"


class InvalidPermit(Exception):
    """The permit does not allow this call. The text says why."""

    def __str__(self) -> str:
        return f"the permit is refused: {super().__str__()}"


def verify(
    token: str | None, jwks: str | bytes | Mapping[str, Any], *, tool: str, arguments: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Return a permit's claims, with a Decimal for each number that has a fraction or an exponent.

    `jwks` is what `tollbar keys jwks` prints; anything else is a ValueError. This does not keep
    a permit from being used twice: store its `jti` under a unique key, in the transaction that writes.
    """
    claims = _open(token, _read_keys(jwks))
    if claims["tool"] != tool:
        raise InvalidPermit(f"it is for the tool {claims['tool']!r}, not {tool!r}")
    if time.time() >= claims["exp"]:
        raise InvalidPermit("it has expired")
    if arguments is not None:
        try:
            given = _json.plain(arguments)
        except (ValueError, RecursionError) as error:
            raise InvalidPermit(f"the arguments cannot be read: {error}") from error
        if not _json.same(given, claims["arguments"]):
            raise InvalidPermit("it is for other arguments")
    return claims


def _read_keys(jwks: str | bytes | Mapping[str, Any]) -> dict[str, tuple[str, Any, str]]:
    """Return each key's agent, public key and algorithm, by its id."""
    try:
        members = (json.loads(jwks) if isinstance(jwks, (str, bytes)) else jwks)["keys"]
        if not isinstance(members, list):
            raise TypeError("its keys are not a list")
        return {member["kid"]: _read_key(member) for member in members}
    except (ValueError, TypeError, KeyError, jwt.PyJWTError) as error:
        raise ValueError("this is not a set of agents' public keys; `tollbar keys jwks` prints one") from error


def _read_key(member: dict[str, Any]) -> tuple[str, Any, str]:
    agent, key = member["agent"], jwt.PyJWK(member).key
    if isinstance(agent, str) and isinstance(key, ed25519.Ed25519PublicKey):
        return agent, key, "EdDSA"
    if isinstance(agent, str) and isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1):
        return agent, key, "ES256"
    raise ValueError("a key must name its agent, and be a public one on Ed25519 or P-256")


def _open(token: str | None, keys: dict[str, tuple[str, Any, str]]) -> dict[str, Any]:
    if not token:
        raise InvalidPermit("there is none")
    try:
        header = _read_header(token)
        if header["kid"] not in keys:
            raise InvalidPermit(f"its key {header['kid'][:40]!r} is unknown or revoked")
        agent, key, algorithm = keys[header["kid"]]
        # Not jwt.decode, which would read the numbers as floats.
        claims = _json.loads(jwt.PyJWS().decode(token, key, algorithms=[algorithm]))
    except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError) as error:
        raise InvalidPermit("its signature is wrong") from error
    except (ValueError, ArithmeticError, RecursionError, jwt.PyJWTError) as error:
        raise InvalidPermit(_NOT_A_PERMIT) from error
    if not isinstance(claims, dict) or any(type(claims.get(name)) is not kind for name, kind in _CLAIMS.items()):
        raise InvalidPermit(_NOT_A_PERMIT)
    if claims["iss"] != "tollbar" or not claims["jti"] or not isinstance(claims.get("write", {}), dict):
        raise InvalidPermit(_NOT_A_PERMIT)
    if claims["agent"] != agent:
        raise InvalidPermit(f"it names the agent {claims['agent'][:60]!r}, and is signed with the key of {agent!r}")
    return claims


def _read_header(token: object) -> dict[str, Any]:
    if not isinstance(token, str):
        raise ValueError("it is not text")
    header, _, _ = map(_decode, token.split("."))
    members = _json.loads(header)
    if not isinstance(members, dict) or members.get("typ") != "JWT" or not isinstance(members.get("kid"), str):
        raise ValueError("it is not a JWT that names its key")
    if "crit" in members or "b64" in members:
        raise ValueError("it uses an extension")
    return members


def _decode(part: str) -> bytes:
    """Refuse the other spellings that base64 readers take for the same bytes."""
    data = base64.urlsafe_b64decode(part + "==")
    if base64.urlsafe_b64encode(data).decode().rstrip("=") != part:
        raise ValueError("it is not in base64url")
    return data
