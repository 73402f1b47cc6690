"""The client against the real gate, as a child and as a server."""

import asyncio
import dataclasses
import datetime
import enum
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest
from kit import serving, tollbar, write_policy
from tollbar import Caller, Gate, StartError, acting_as

POLICY = """
sizes: {digits: 6000, event: 1MiB}
screen:
  prompt: {cards: redact}
  arguments: {cards: redact}
  result: {cards: redact, word: deny}
  reply: {word: deny}
  patterns: {word: swordfish}
tools:
  echo: {schema: true}
  pay:
    schema: true
    grants: [pay]
    rules: [{name: small, require: args.amount <= 100, message: At most 100.}]
  exact:
    schema: true
    rules: [{name: exact, require: args.n <= 9007199254740992}]
  scarce:
    schema: true
    limits: [{name: ten, max: 10, window: 1h}]
  once:
    schema: true
    limits: [{name: one, max: 1, per: session.id}]
  mine:
    schema: true
    bind: {owner: caller.user}
  close: {schema: true, ask: true, approvers: [user]}
  trial:
    schema: true
    rules: [{name: never, require: "false", mode: dry-run}]
"""
ANN = Caller(user="ann", grants=["pay"])
CARD = "4242 4242 4242 4242"


def host_token():
    return tollbar("tokens", "create", "--role", "host", "--agent", "shop", "--grant", "pay")


@pytest.fixture(params=["child", "server"])
def gate(request):
    policy = write_policy(POLICY)
    if request.param == "child":
        with Gate(policy, caller=ANN) as gate:
            yield gate
    else:
        with serving() as url, Gate(url=url, token=host_token(), caller=ANN) as gate:
            yield gate


@pytest.fixture(params=["sync", "async"])
def send(request, gate):
    if request.param == "sync":
        return lambda method, *args, **kwargs: getattr(gate, method)(*args, **kwargs)
    return lambda method, *args, **kwargs: asyncio.run(getattr(gate, "a" + method)(*args, **kwargs))


def test_calls(send):
    allow = send("check", "pay", {"amount": 100}, cwd=Path.cwd())
    assert allow and allow.arguments == {"amount": 100} and allow.record and allow.explain() == ""
    deny = send("check", "pay", {"amount": 101})
    assert not deny and (deny.rule, deny.arguments) == ("small", {}) and deny.evaluations
    assert deny.explain() == "Refused (rule_failed): At most 100."
    assert send("check", "pay", {"amount": 1}, caller=Caller(grants=[])).reason == "grant_missing"
    assert send("check", "unlisted", {}).reason == "tool_not_allowlisted"
    trial = send("check", "trial", {})
    assert trial and trial.dry_run == "deny"


def test_results(send):
    call = send("check", "echo", {})
    assert send("report", call, {"card": CARD, "n": 1.5}).result == {"card": "[redacted:cards]", "n": 1.5}
    assert not send("report", call, "again")
    assert not send("report", send("check", "unlisted", {}), "never ran")
    withheld = send("report", send("check", "echo", {}), "swordfish")
    assert not withheld and withheld.result is None and "do not repeat" in withheld.explain()
    for result in (None, "", False, float("inf"), b"bytes", object()):
        report = send("report", send("check", "echo", {}), result)
        assert report and report.result is result


def test_prompts_replies_and_tools(send):
    assert send("prompt", f"Use {CARD}").text == "Use [redacted:cards]"
    assert send("reply", "Done.").text == "Done."
    reply = send("reply", "It is swordfish.")
    assert not reply and reply.text == ""
    schema = {"type": "object", "properties": {"owner": {"type": "string"}, "n": {"type": "number", "maximum": 1.5}}}
    [shown] = send("tools", [{"name": name, "inputSchema": schema} for name in ("mine", "unlisted")]).tools
    assert shown["inputSchema"]["properties"] == {"n": {"type": "number", "maximum": 1.5}}


@pytest.mark.parametrize("approved", [True, False])
def test_confirm(send, approved):
    ask = send("check", "close", {})
    assert not ask and ask.decision == "ask" and ask.confirmable and ask.approval in ask.explain()
    assert not send("confirm", ask.approval, True, caller=Caller(user="bob"))
    send("confirm", ask.approval, approved)
    assert send("check", "close", {}).allowed is approved
    assert not send("check", "close", {})


def test_confirm_and_remember(send):
    ask = send("check", "close", {})
    assert not send("confirm", ask.approval, True, remember="always")
    assert send("confirm", ask.approval, True, remember="session")
    assert send("check", "close", {}) and send("check", "close", {})


def test_callers(gate):
    def owner(**kwargs):
        return gate.check("mine", {}, **kwargs).arguments["owner"]

    with acting_as(Caller(user="bob")):
        assert (owner(), owner(caller=Caller(user="cy"))) == ("bob", "cy")
        call = gate.check("pay", {"amount": 1})
    assert call and gate.report(call, "ok"), "a result is its call's, whoever acts by then"
    assert owner() == "ann"
    assert not gate.check("mine", {"owner": "bob"})
    assert [gate.check("once", {}, caller=Caller(session=session)).allowed for session in "aab"] == [True, False, True]
    with pytest.raises(TypeError):
        Caller(grants="pay")


def test_threads_share_a_limit(gate):
    with ThreadPoolExecutor(32) as pool:
        decisions = list(pool.map(lambda n: gate.check("scarce", {"n": n}), range(200)))
    assert sorted(d.reason for d in decisions) == ["limit_exceeded"] * 190 + ["ok"] * 10
    assert all(d.arguments == {"n": n} if d else d.retry_after for n, d in enumerate(decisions))


def test_tasks_share_a_limit_and_keep_their_callers(gate):
    async def work(n):
        with acting_as(Caller(user=f"u{n}")):
            decision = await gate.acheck("scarce", {})
            assert (await gate.acheck("mine", {})).arguments == {"owner": f"u{n}"}
            return decision.reason

    async def main():
        return await asyncio.gather(*map(work, range(300)))

    assert sorted(asyncio.run(main())) == ["limit_exceeded"] * 290 + ["ok"] * 10


def test_numbers_keep_every_digit(gate):
    assert gate.check("exact", {"n": 2**53})
    assert gate.check("exact", {"n": 2**53 + 1}).reason == "rule_failed"
    assert gate.check("pay", {"amount": Decimal("99.999999999999999999999999999999")})
    assert gate.check("pay", {"amount": Decimal("100.000000000000000000000000000001")}).reason == "rule_failed"
    for number in (Decimal("1.10"), Decimal("1E+2"), 0.1, 1e300, 10**40, -(10**5000), True):
        assert gate.check("echo", {"n": number}).arguments["n"] is number
    long = Decimal("0." + "1" * 40)
    assert gate.check("echo", {"rebuilt": (CARD, long, 0.5)}).arguments == {"rebuilt": ["[redacted:cards]", long, 0.5]}


def test_objects_come_back_unless_changed(gate):
    @dataclasses.dataclass
    class Note:
        text: str

    Colour = enum.Enum("Colour", {"RED": "red"})
    given = {
        "a": Note("é\n😀"),
        "b": Colour.RED,
        "c": datetime.date(2030, 1, 2),
        "d": uuid.UUID(int=1),
        "e": Path("x"),
        "f": {1},
    }
    assert gate.check("echo", given).arguments == given
    assert gate.check("echo", {"a": Note(CARD)}).arguments == {"a": {"text": "[redacted:cards]"}}
    assert gate.check("echo", {"a": "x " * 300_000}).arguments == {"a": "x " * 300_000}


def test_bad_input_is_denied_and_the_gate_goes_on(gate):
    loop, deep = [], []
    loop.append(loop)
    for _ in range(200):
        deep = [deep]
    for value in (float("nan"), Decimal("Infinity"), object(), b"x", loop, deep, "\ud800", {1: 1, "1": 2}, 10**7000):
        assert gate.check("echo", {"x": value}).reason == "request_invalid"
    for tool, arguments in (("echo", "null"), ("echo", [1]), (5, {}), ("echo", {"x": "x" * 1_100_000})):
        assert gate.check(tool, arguments).reason == "request_invalid"
    assert gate.check("echo", None).arguments == {}
    assert gate.check("echo", {})


def test_closed(gate, send):
    assert send("check", "echo", {})
    gate.close()
    gate.close()
    assert send("check", "echo", {}).reason == "unavailable"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_shares_the_limit(gate):
    assert gate.check("scarce", {})
    if (pid := os.fork()) == 0:
        allowed = 0
        try:
            allowed = sum(gate.check("scarce", {}).allowed for _ in range(4))
            gate.close()
        finally:
            os._exit(allowed)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 4
    assert sum(gate.check("scarce", {}).allowed for _ in range(10)) == 5


def test_tokens(monkeypatch):
    write_policy(POLICY)
    token = tollbar("tokens", "create", "--agent", "shop", "--user", "ann")
    with serving() as url:
        with Gate(url=url, token="tb_wrong") as gate:
            assert not gate.check("echo", {})
        monkeypatch.setenv("TOLLBAR_TOKEN", token)
        with Gate(url=url + "/") as gate:
            assert gate.check("mine", {}).arguments == {"owner": "ann"}
            assert not gate.check("mine", {}, caller=Caller(user="bob"))
            assert not gate.check("pay", {"amount": 1}, caller=ANN)


def test_a_server_that_restarts():
    write_policy(POLICY)
    with serving() as url:
        gate = Gate(url=url, token=host_token(), caller=ANN)
        assert gate.check("echo", {})
    with serving(url.removeprefix("http://")):
        assert gate.check("echo", {}), "the old connection is not used"
    assert gate.check("echo", {}).reason == "unavailable"
    gate.close()


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"policy": "tollbar.yaml"}, "toolz"),
        ({"policy": "absent.yaml"}, "absent.yaml"),
        ({"policy": "tollbar.yaml", "url": "http://127.0.0.1"}, "or else"),
        ({"token": "t"}, "or else"),
        ({"url": "127.0.0.1:8470", "token": "t"}, "give url"),
        ({"url": "http://127.0.0.1:port", "token": "t"}, "give url"),
        ({"url": "http://[", "token": "t"}, "give url"),
        ({"url": "http://127.0.0.1"}, "give the token"),
        ({"url": "http://127.0.0.1", "token": "a\nb"}, "give the token"),
    ],
)
def test_start_errors(options, text):
    write_policy("toolz: {}\n")
    with pytest.raises(StartError, match=text):
        Gate(**options)


def test_no_program(monkeypatch):
    monkeypatch.setenv("TOLLBAR_BINARY", "./absent")
    with pytest.raises(StartError, match="cannot run ./absent"):
        Gate(write_policy(POLICY))
