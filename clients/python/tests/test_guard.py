"""The decorator, judged by what ran."""

import asyncio
import functools
import inspect
import pickle
import re
import subprocess
import sys
import traceback
from decimal import Decimal
from pathlib import Path

import pytest
from kit import ROOT, tollbar, write_policy
from tollbar import Caller, Gate, Refused, ToolError, current_permit, guard

POLICY = """
screen:
  arguments: {cards: redact}
  result: {cards: redact, word: deny}
  patterns: {word: swordfish}
tools:
  echo: {schema: true}
  pay:
    schema: {type: object, properties: {amount: {type: number}}}
    rules: [{name: small, require: args.amount <= 100, message: At most 100.}]
  kinds:
    schema: true
    rules:
      - {name: seen, require: "args.a == 1 && args.b == 2 && size(args.rest) == 2 && args.c == 5 && args.more == 6"}
  mine: {schema: true, bind: {owner: caller.user}}
  signed: {schema: true, permit: true}
  once: {schema: true, limits: [{name: one, max: 1, release: on-error}]}
  close: {schema: true, ask: true}
"""
CARD, MASK = "4242 4242 4242 4242", "[redacted:cards]"


@pytest.fixture
def gate():
    with Gate(write_policy(POLICY), caller=Caller(user="ann")) as gate:
        yield gate


@pytest.fixture(params=["sync", "async"])
def guarded(request, gate):
    """Guard a function as it is, or as a coroutine function with its signature."""

    def decorate(name, function, **options):
        if request.param == "sync":
            return guard(gate, name=name, **options)(function)

        @functools.wraps(function)
        async def twin(*args, **kwargs):
            return function(*args, **kwargs)

        tool = guard(gate, name=name, **options)(twin)
        return lambda *args, **kwargs: asyncio.run(tool(*args, **kwargs))

    return decorate


def fail(error):
    def tool():
        raise error

    return tool


def test_only_an_allowed_call_runs(guarded):
    paid = []
    pay = guarded("pay", lambda amount: paid.append(amount))
    pay(Decimal("99.90"))
    with pytest.raises(Refused, match="At most 100") as refusal:
        pay(amount=101)
    assert repr(paid) == "[Decimal('99.90')]"
    assert pickle.loads(pickle.dumps(refusal.value)).decision.rule == "small"


def test_an_ask_runs_once_it_is_approved(guarded):
    close = guarded("close", lambda: "closed")
    with pytest.raises(Refused, match="must approve") as refusal:
        close()
    tollbar("approvals", "approve", refusal.value.decision.approval)
    assert close() == "closed"


def test_a_closed_gate_runs_nothing(gate, guarded):
    gate.close()
    with pytest.raises(Refused, match="unavailable"):
        guarded("echo", pytest.fail)("it ran")


def test_every_kind_of_parameter(guarded):
    def tool(a, /, b, *rest, c, d=7, **others):
        return a, b, rest, c, d, others

    kinds = guarded("kinds", tool)
    assert kinds(1, 2, 3, 4, c=5, more=6) == (1, 2, (3, 4), 5, 7, {"more": 6})
    assert kinds(1, 2, 3, CARD, c=5, more=6, others=8) == (1, 2, (3, MASK), 5, 7, {"more": 6, "others": 8})
    with pytest.raises(Refused):
        kinds(1, 2, 3, 4, c=5, more=0)
    for twice in ("a", "b", "rest"):
        with pytest.raises(TypeError):
            kinds(1, 2, 3, 4, c=5, more=6, **{twice: 0})


def test_a_default_is_judged(guarded):
    assert guarded("pay", lambda amount=5: amount)() == 5
    assert guarded("pay", lambda amount=500: amount)(5) == 5
    with pytest.raises(Refused, match="At most 100"):
        guarded("pay", lambda amount=500: amount)()
    assert guarded("echo", lambda card=CARD: card == MASK)()


def test_a_default_stops_no_other_call(guarded):
    folder, connection = Path("reports"), object()
    assert guarded("mine", lambda owner="nobody": owner)() == "ann"
    assert guarded("pay", lambda amount, undeclared=3: undeclared)(5) == 3
    assert guarded("echo", lambda into=folder, db=connection: into is folder and db is connection)()


def test_methods(gate):
    class Till:
        @guard(gate)
        def pay(self, amount):
            """Pay out."""
            return [isinstance(self, Till), amount]

        @classmethod
        @guard(gate, name="pay")
        async def later(cls, amount):
            return [cls is Till, amount]

        async def __call__(self, amount):
            return [True, amount]

    assert Till().pay(1) == asyncio.run(Till.later(1)) == asyncio.run(guard(gate, name="pay")(Till())(1)) == [True, 1]
    assert (Till.pay.__name__, Till.pay.__doc__, str(inspect.signature(Till().pay))) == ("pay", "Pay out.", "(amount)")
    with pytest.raises(Refused):
        Till().pay(101)


def test_ignored_parameters(guarded):
    connection = object()
    assert guarded("pay", lambda db, amount: db is connection, ignore=["db"])(connection, 1) is True
    with pytest.raises(Refused, match="request_invalid"):
        guarded("pay", lambda db, amount: None)(connection, 1)


def test_bind(guarded):
    mine = guarded("mine", lambda owner, /, n=0: [owner, n])
    assert mine(n=1) == mine("ann", 1) == ["ann", 1]
    with pytest.raises(Refused):
        mine("bob")
    assert guarded("mine", lambda owner: owner, ignore=["owner"])("bob") == "ann"


def test_a_permit_is_its_own_calls(guarded):
    tollbar("keys", "add")
    seen = []
    inner = guarded("echo", lambda: seen.append(current_permit()))
    guarded("signed", lambda: seen.append(current_permit()))()
    inner()
    assert seen[0].count(".") == 2 and seen[1] is None and current_permit() is None


def test_results_are_screened(guarded):
    assert guarded("echo", lambda: {"card": CARD, "n": Decimal("1.50")})() == {"card": MASK, "n": Decimal("1.50")}
    with pytest.raises(Refused, match="The tool ran"):
        guarded("echo", lambda: "swordfish")()


@pytest.mark.parametrize(("text", "kind"), [("no such order", KeyError), (CARD, ToolError), ("swordfish", Refused)])
def test_errors_are_screened(guarded, text, kind):
    with pytest.raises(kind) as raised:
        guarded("echo", fail(KeyError(text)))()
    assert (text in "".join(traceback.format_exception(raised.value))) == (kind is KeyError)


class ReadTimeout(Exception):
    pass


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


class Group(Exception):
    exceptions = (ValueError(), TimeoutError())


def caused_by(cause):
    error = RuntimeError("failed")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "released"),
    [
        (ValueError("no"), True),
        (Unprintable(), True),
        (caused_by(ValueError()), True),
        (TimeoutError(), False),
        (ReadTimeout(), False),
        (caused_by(ReadTimeout()), False),
        (Group(), False),
        (SystemExit(), False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_only_a_sure_failure_gives_back_its_charge(gate, guarded, error, released):
    with pytest.raises(type(error)):
        guarded("once", fail(error))()
    assert gate.check("once", {}).allowed is released


def test_a_cancelled_tool_stays_charged(gate):
    @guard(gate)
    async def once():
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(once())
    assert gate.check("once", {}).reason == "limit_exceeded"


@pytest.mark.parametrize("tool", [lambda: iter([CARD]), lambda: (c for c in CARD), lambda: asyncio.sleep(0, CARD)])
def test_a_lazy_result_is_refused_and_stays_charged(gate, guarded, tool):
    with pytest.raises(TypeError, match="whole result"):
        guarded("once", tool)()
    assert gate.check("once", {}).reason == "limit_exceeded"


def test_misuse(gate):
    def stream():
        yield

    with pytest.raises(TypeError, match="generator"):
        guard(gate)(stream)
    with pytest.raises(TypeError, match=r"@guard\(gate\)"):
        guard(stream)


def test_the_guides_first_example():
    guide = (ROOT / "docs/python.md").read_text()
    policy, code = (re.search(f"```{kind}\n(.*?)```", guide, re.S)[1] for kind in ("yaml", "python"))
    Path("tollbar.yaml").write_text(policy)
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == re.findall("  # (.*)", code)
