"""The gate judges what a Pydantic AI tool's function gets."""

from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated, Any
from uuid import UUID, uuid4

import pytest
from test_pydantic_ai import ANN, PAUSING, Agent, BaseModel, FunctionToolset, Script, approve, whole, write_policy

# isort: split
from pydantic import AfterValidator, Field, SecretStr
from pydantic_ai import ApprovalRequired, RunContext, Tool, ToolApproved
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.toolsets import CombinedToolset
from tollbar import Gate
from tollbar.pydantic_ai import TollbarCapability

Cents = Annotated[int, AfterValidator(lambda amount: amount * 100)]


class Options(BaseModel):
    force: bool = True


def play(tool, rule, *calls, bind="{}"):
    script = Script(*[("act", call) for call in calls])
    policy = f'tools:\n  act:\n    bind: {bind}\n    rules: [{{name: rule, require: "{rule}"}}]\n'
    with Gate(write_policy(policy), state="memory") as gate:
        agent = Agent(script.model, tools=[tool], capabilities=[TollbarCapability(gate, caller=ANN)])
        whole(agent, "Act.")


@pytest.mark.parametrize("bind", ["{}", "{customer: caller.user}"])
def test_a_default_is_judged(bind):
    ran = []

    def act(customer: str = "ann", force: bool = True) -> None:
        ran.append(force)

    play(act, "!has(args.force) || !args.force", {}, {"force": False}, bind=bind)
    assert ran == [False]


def test_a_nested_default_is_judged():
    ran = []

    def act(customer: str, options: Options) -> None:
        ran.append(options.force)

    calls = {"options": {}}, {"options": {"force": False}}
    play(act, "!has(args.options.force) || !args.options.force", *calls, bind="{customer: caller.user}")
    assert ran == [False]


def test_a_validators_value_is_judged_and_applied_once():
    ran = []

    def act(amount: Cents) -> None:
        ran.append(amount)

    play(act, "args.amount <= 1000", {"amount": 50}, {"amount": 5})
    assert ran == [500]


def test_a_change_that_shows_only_after_binding_stops_the_call():
    ran = []

    def act(customer: str, amount: Cents) -> None:
        ran.append(amount)

    play(act, "args.amount <= 1000", {"amount": 50}, {"amount": 0}, bind="{customer: caller.user}")
    assert ran == [0]


def test_a_change_of_type_alone_stops_nothing():
    ran = []

    def act(customer: str, day: date, price: Decimal, word: SecretStr, note: str | None = None) -> None:
        ran.append((day, price, word.get_secret_value()))

    play(act, "!has(args.note)", {"day": "2027-01-02", "price": "1.50", "word": "tea"}, bind="{customer: caller.user}")
    assert ran == [(date(2027, 1, 2), Decimal("1.50"), "tea")]


@pytest.mark.parametrize(("change", "expected"), [("none", [500]), ("history", []), ("override", [700])])
def test_a_yes_to_an_added_tool_with_a_default_is_for_its_own_call(change, expected):
    paid = []

    def pay(amount: int, currency: str = "EUR") -> None:
        paid.append(amount)

    @dataclass
    class Adding(AbstractCapability[Any]):
        def get_wrapper_toolset(self, toolset):
            return CombinedToolset([toolset, FunctionToolset([pay])])

    policy = "tools: {pay: {rules: [{name: large, require: args.amount <= 100, else: ask, approvers: [user]}]}}"
    with Gate(write_policy(policy), state="memory") as gate:
        capabilities = [TollbarCapability(gate, caller=ANN, other_tools=[pay]), Adding()]
        agent = Agent(Script(("pay", {"amount": 500})).model, capabilities=capabilities, **PAUSING)
        requests, history = whole(agent, "Pay.")
        if change == "history":
            history[1].tool_calls[0].args = {"amount": 900}
        answer = ToolApproved(override_args={"amount": 700}) if change == "override" else True
        approve(agent, (requests, history), answer=answer)
    assert paid == expected


@pytest.mark.parametrize("is_bound", [False, True])
def test_a_default_factory_is_judged(is_bound):
    ran = []

    def open_act(
        to: list[str] = Field(default_factory=lambda: ["all"]),  # noqa: B008
        key: UUID = Field(default_factory=uuid4),  # noqa: B008
    ) -> None:
        ran.append(to)

    def bound_act(customer: str, to: list[str] = Field(default_factory=lambda: ["all"])) -> None:  # noqa: B008
        ran.append(to)

    tool, bind = (bound_act, "{customer: caller.user}") if is_bound else (open_act, "{}")
    play(Tool(tool, name="act"), "!has(args.to) || !('all' in args.to)", {}, {"to": ["bob"]}, bind=bind)
    assert ran == [["bob"]]


def test_a_harmless_default_factory_stops_nothing():
    ran = []

    class Letter(BaseModel):
        to: list[str] = Field(default_factory=list)
        key: UUID = Field(default_factory=uuid4)

    def act(customer: str, letter: Letter) -> None:
        ran.append(letter.to)

    play(act, "true", {"letter": {}}, bind="{customer: caller.user}")
    assert ran == [[]]


def test_a_converted_value_is_judged():
    ran = []

    def act(day: Annotated[date, AfterValidator(lambda day: day + timedelta(days=30))]) -> None:
        ran.append(day)

    play(act, "args.day < '2027-02-01'", {"day": "2027-01-20"}, {"day": "2027-01-01"})
    assert ran == [date(2027, 1, 31)]


@pytest.mark.parametrize("answer", [True, False])
def test_a_tool_that_asks_by_itself_is_charged_once(answer):
    paid = []

    def pay(ctx: RunContext[None], amount: int) -> None:
        if amount > 10 and not ctx.tool_call_approved:
            raise ApprovalRequired
        paid.append(amount)

    with Gate(write_policy("tools: {pay: {limits: [{name: once, max: 1}]}}"), state="memory") as gate:
        script = Script(("pay", {"amount": 50}), ("pay", {"amount": 5}))
        agent = Agent(script.model, tools=[pay], capabilities=[TollbarCapability(gate, caller=ANN)], **PAUSING)
        approve(agent, whole(agent, "Pay."), answer=answer)
    assert paid == ([50] if answer else [])
