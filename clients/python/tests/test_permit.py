"""Permits from the real gate, and tokens that a key of the test's own has signed wrongly."""

import json
import re
import sqlite3
import string
import time
from decimal import Decimal
from pathlib import Path

import pytest
from kit import ROOT, missing, tollbar, write_policy
from tollbar import Caller, Gate

try:
    import jwt
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519
except ImportError:
    missing("PyJWT and cryptography")

from tollbar.permit import InvalidPermit, verify

ARGUMENTS = {"amount": Decimal("0.10000000000000000001"), "id": 2**70, "flags": [True, 0.5]}
KEY = ed25519.Ed25519PrivateKey.generate()
JWK = jwt.algorithms.OKPAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "k", "agent": "shop"}
CLAIMS = {
    "iss": "tollbar",
    "jti": "j",
    "iat": 1,
    "exp": 2**40,
    "agent": "shop",
    "user": "",
    "tool": "pay",
    "arguments": {},
    "record": 1,
}


def issue(*key_flags):
    write_policy("tools: {pay: {schema: true, permit: true}}")
    tollbar("keys", "add", "--agent", "shop", *key_flags)
    with Gate(caller=Caller(agent="shop", user="ann")) as gate:
        return gate.check("pay", ARGUMENTS).permit, tollbar("keys", "jwks")


def sign(claims=CLAIMS, key=KEY, algorithm="EdDSA", **header):
    payload = claims if isinstance(claims, str) else json.dumps(claims)
    return jwt.PyJWS().encode(payload.encode(), key, algorithm, {"kid": "k"} | header)


@pytest.mark.parametrize("algorithm", ["EdDSA", "ES256"])
def test_a_real_permit(algorithm):
    key, path = KEY if algorithm == "EdDSA" else ec.generate_private_key(ec.SECP256R1()), Path("key.pem").resolve()
    path.touch(0o600)
    path.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    token, jwks = issue("--uri", f"file:{path}")
    assert jwt.get_unverified_header(token)["alg"] == algorithm
    for keys in (jwks, jwks.encode(), json.loads(jwks)):
        claims = verify(token, keys, tool="pay", arguments=ARGUMENTS)
        assert (claims["agent"], claims["user"], claims["arguments"]) == ("shop", "ann", ARGUMENTS)
    assert verify(token, jwks, tool="pay", arguments=ARGUMENTS | {"id": Decimal(f"{2**70}.00")})


def test_another_use(monkeypatch):
    token, jwks = issue()
    with pytest.raises(InvalidPermit, match="for the tool 'pay'"):
        verify(token, jwks, tool="refund")
    for change in (
        {"amount": 0.1},
        {"id": float(2**70 + 2**20)},
        {"flags": [1, 0.5]},
        {"more": None},
        {"id": object()},
    ):
        with pytest.raises(InvalidPermit, match="arguments"):
            verify(token, jwks, tool="pay", arguments=ARGUMENTS | change)
    with pytest.raises(InvalidPermit, match="arguments"):
        verify(token, jwks, tool="pay", arguments={})
    expiry = verify(token, jwks, tool="pay")["exp"]
    monkeypatch.setattr(time, "time", lambda: expiry - 0.5)
    assert verify(token, jwks, tool="pay")
    monkeypatch.setattr(time, "time", lambda: expiry)
    with pytest.raises(InvalidPermit, match="expired"):
        verify(token, jwks, tool="pay")


@pytest.mark.parametrize(
    ("signed", "other"),
    [
        (29, "29"),
        ("29", "29.00"),
        (True, 1),
        (None, ""),
        ("a", "a "),
        ("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"),
        ("10:30", "10:30:00"),
        ("2026-01-31T10:00:00+01:00", "2026-01-31T09:00:00Z"),
        ({"a": 1}, '{"a":1}'),
    ],
)
def test_an_argument_may_not_be_respelt(signed, other):
    for value, wrong in ((signed, other), (other, signed)):
        token = sign(CLAIMS | {"arguments": {"v": value}})
        assert verify(token, {"keys": [JWK]}, tool="pay", arguments={"v": value})
        with pytest.raises(InvalidPermit, match="other arguments"):
            verify(token, {"keys": [JWK]}, tool="pay", arguments={"v": wrong})


def test_a_revoked_key():
    token, _ = issue()
    tollbar("keys", "revoke", jwt.get_unverified_header(token)["kid"])
    with pytest.raises(InvalidPermit, match="unknown or revoked"):
        verify(token, tollbar("keys", "jwks"), tool="pay")


def respelt(token):
    """The last letter has bits that decode to nothing."""
    return token[:-1] + string.ascii_letters[string.ascii_letters.index(token[-1]) + 1]


BAD = {
    "none": (None, "there is none"),
    "a number": (5, "not a permit"),
    "words": ("a.b.c", "not a permit"),
    "not ASCII": ("é.é.é", "not a permit"),
    "four parts": (sign() + ".", "not a permit"),
    "padding": (sign() + "==", "not a permit"),
    "a newline": (sign() + "\n", "not a permit"),
    "respelt": (respelt(sign()), "not a permit"),
    "another type": (sign(typ="at+jwt"), "not a permit"),
    "no type": (sign(typ=None), "not a permit"),
    "an extension": (sign(crit=["x"], x=1), "not a permit"),
    "unknown key": (sign(kid="other"), "unknown or revoked"),
    "another key": (sign(key=ed25519.Ed25519PrivateKey.generate()), "signature"),
    "unsigned": (sign(key=None, algorithm="none"), "signature"),
    "HMAC of the public key": (sign(key=JWK["x"], algorithm="HS256"), "signature"),
    "altered": (sign(CLAIMS | {"record": 2}).rpartition(".")[0] + "." + sign().rpartition(".")[2], "signature"),
    "another agent": (sign(CLAIMS | {"agent": "bank"}), "names the agent 'bank'"),
    "another issuer": (sign(CLAIMS | {"iss": "other"}), "not a permit"),
    "empty id": (sign(CLAIMS | {"jti": ""}), "not a permit"),
    "expired": (sign(CLAIMS | {"exp": 2}), "expired"),
    "expiry as text": (sign(CLAIMS | {"exp": str(2**40)}), "not a permit"),
    "write as text": (sign(CLAIMS | {"write": "t"}), "not a permit"),
    "repeated claim": (sign('{"tool":"x",' + json.dumps(CLAIMS)[1:]), "not a permit"),
    "a list": (sign("[]"), "not a permit"),
    **{f"no {name}": (sign({k: v for k, v in CLAIMS.items() if k != name}), "not a permit") for name in CLAIMS},
}


@pytest.mark.parametrize("name", BAD)
def test_bad_tokens(name):
    assert verify(sign(), {"keys": [JWK]}, tool="pay") == CLAIMS
    token, why = BAD[name]
    with pytest.raises(InvalidPermit, match=why):
        verify(token, {"keys": [JWK]}, tool="pay")


def test_bad_key_sets():
    keys = [
        1,
        JWK | {"agent": None},
        {name: value for name, value in JWK.items() if name != "agent"},
        JWK | jwt.algorithms.OKPAlgorithm.to_jwk(KEY, as_dict=True),
        JWK | jwt.algorithms.ECAlgorithm.to_jwk(ec.generate_private_key(ec.SECP384R1()).public_key(), as_dict=True),
        JWK | {"kty": "oct", "k": JWK["x"]},
    ]
    for jwks in ("", "[]", "{}", None, {"keys": {}}, *({"keys": [key]} for key in keys)):
        with pytest.raises(ValueError, match="tollbar keys jwks"):
            verify(sign(), jwks, tool="pay")


def test_the_guides_tool_spends_a_permit_once():
    [code] = [
        block
        for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
        if "jti" in block
    ]
    write_policy("tools: {issue_refund: {schema: true, permit: true}}")
    tollbar("keys", "add")
    Path("jwks.json").write_text(tollbar("keys", "jwks"))
    with Gate() as gate:
        token = gate.check("issue_refund", {"order_id": "1", "amount": Decimal("9.90")}).permit
    db = sqlite3.connect(":memory:")
    db.executescript(
        "CREATE TABLE refunds (order_id, amount, permit); CREATE TABLE tollbar_spent (id TEXT PRIMARY KEY, permit)"
    )
    exec(code, guide := {"db": db})
    with pytest.raises(InvalidPermit):
        guide["issue_refund"]("1", Decimal("99"), token)
    guide["issue_refund"]("1", Decimal("9.90"), token)
    with pytest.raises(sqlite3.IntegrityError):
        guide["issue_refund"]("1", Decimal("9.90"), token)
    assert db.execute("SELECT order_id, amount FROM refunds").fetchall() == [("1", "9.90")]
    db.close()
