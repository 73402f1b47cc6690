"""The gate judges what a Pydantic AI tool's function gets."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

import pytest
from test_pydantic_ai import ANN, PAUSING, Agent, BaseModel, FunctionToolset, Script, approve, whole, write_policy

# isort: split
from pydantic import AfterValidator, SecretStr
from pydantic_ai import ToolApproved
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
