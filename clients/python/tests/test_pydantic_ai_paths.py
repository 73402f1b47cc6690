"""The less direct ways in which a Pydantic AI run reaches a tool, or a result reaches its model."""

from dataclasses import dataclass

import pytest
from kit import write_policy
from shop import ANN, CARD, gate  # noqa: F401
from test_pydantic_ai import ASKING, PAUSING, Script, approve, both_ways, guarded, paying, till, whole
from tollbar import Gate, StartError, guard

# isort: split
# The import of test_pydantic_ai skips this file if the framework is missing.
from pydantic import AliasChoices, BaseModel, Field
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    PromptedOutput,
    TextOutput,
    Tool,
    ToolApproved,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability, Capability, HandleDeferredToolCalls
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import CombinedToolset, FunctionToolset
from tollbar.pydantic_ai import TollbarCapability

# ruff: noqa: F811


def stored(history):
    return ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(history))


@both_ways
def test_a_yes_is_not_for_an_edited_call_or_a_second_run(run):
    paid, pay = till()
    with Gate(write_policy(ASKING % "user"), state="memory") as gate:
        agent = guarded(gate, Script(paying(500)), [pay], **PAUSING)
        requests, history = run(agent, "Pay.")
        edited = stored(history)
        edited[1].parts[0].args = {"amount": 900}
        again = approve(agent, (requests, edited), run)
        assert paid == [] and again[0].approvals
        for _ in range(2):
            approve(agent, (requests, stored(history)), run)
        assert paid == [("ann", 500)]
        approve(agent, again, run)
    assert paid == [("ann", 500), ("ann", 900)]


TWO_ASKS = """
facts: {order: {from: lookup, key: result.id}}
tools:
  lookup: {}
  pay:
    bind: {customer: caller.user}
    rules:
      - {name: large, require: args.amount <= 100, else: ask, approvers: [user], message: That is a lot.}
      - {name: huge, require: args.amount <= 1000, else: ask, approvers: [user], message: That is all you have.}
      - {name: open, require: '!("A1" in facts.order)', else: ask, approvers: [user], message: An order is open.}
"""


@pytest.mark.parametrize("amount, expected", [(300, [("ann", 300)]), (5000, [])])
def test_a_yes_with_other_arguments_answers_only_the_same_question(amount, expected):
    paid, pay = till()
    with Gate(write_policy(TWO_ASKS), state="memory") as gate:
        agent = guarded(gate, Script(paying(500)), [pay], **PAUSING)
        approve(agent, whole(agent, "Pay."), answer=ToolApproved(override_args={"amount": amount}))
    assert paid == expected


def test_a_reason_that_arises_during_the_pause_is_asked_too():
    def lookup() -> dict:
        return {"id": "A1"}

    paid, pay = till()
    with Gate(write_policy(TWO_ASKS), state="memory") as gate:
        agent = guarded(gate, Script(paying(500), ("lookup", {})), [pay, lookup], **PAUSING)
        paused = whole(agent, "Pay.")
        whole(agent, "Look.")
        paused = approve(agent, paused)
        assert paid == [] and [ask["rules"] for ask in paused[0].metadata.values()] == [["large", "open"]]
        approve(agent, paused)
    assert paid == [("ann", 500)]


def test_parallel_calls_share_a_limit_and_each_has_its_own_ask():
    def answer(messages, info):
        calls = [ToolCallPart(*paying(amount)) for amount in (500, 600, 700, 5)]
        return ModelResponse(calls if len(messages) == 1 else [TextPart("Done.")])

    paid, pay = till()
    with Gate(write_policy(ASKING % "user"), state="memory") as gate:
        agent = Agent(FunctionModel(answer), tools=[pay], capabilities=[TollbarCapability(gate, caller=ANN)], **PAUSING)
        requests, history = whole(agent, "Pay.")
        answers = {call.tool_call_id: call.args["amount"] != 500 for call in requests.approvals}
        output, _ = whole(
            agent, message_history=history, deferred_tool_results=requests.build_results(approvals=answers)
        )
    assert output == "Done." and [amount for _, amount in paid] in ([5, 600], [5, 700])


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize("form", [str, lambda text: ToolReturn("See below.", content=text), ModelRetry])
def test_a_deferred_calls_result_is_screened(gate, inline, form):
    def lookup() -> str:
        raise CallDeferred

    def supply(ctx, requests):
        return requests.build_results(calls={call.tool_call_id: form(f"It is {CARD}.") for call in requests.calls})

    script = Script(("lookup", {}))
    agent = guarded(gate, script, [lookup], more=[HandleDeferredToolCalls(supply)] if inline else [], **PAUSING)
    output, history = whole(agent, "Look.")
    if not inline:
        output, _ = whole(agent, message_history=stored(history), deferred_tool_results=supply(None, output))
    assert output == "Done." and "It is" in repr(script.messages) and CARD not in repr(script.messages)


@pytest.mark.parametrize("keeps_metadata", [True, False])
def test_a_deferred_calls_result_gives_facts_if_the_gate_knows_the_call(gate, keeps_metadata):
    shipped = []

    def lookup() -> dict:
        raise CallDeferred

    def ship(id: str) -> None:
        shipped.append(id)

    script = Script(("lookup", {}), ("ship", {"id": "A1"}))
    agent = guarded(gate, script, [lookup, ship], **PAUSING)
    requests, history = whole(agent, "Look.")
    if not keeps_metadata:
        history[1].metadata = None
    results = requests.build_results(calls={requests.calls[0].tool_call_id: {"id": "A1"}})
    whole(agent, message_history=history, deferred_tool_results=results)
    assert shipped == (["A1"] if keeps_metadata else []) and ("withheld" in script.results[0]) != keeps_metadata


def test_a_tool_that_asks_for_itself_gets_its_charge_back(gate):
    done = []

    def flaky(ctx) -> None:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        done.append(True)

    agent = guarded(gate, Script(("flaky", {})), [Tool(flaky, takes_ctx=True)], **PAUSING)
    approve(agent, whole(agent, "Go."))
    assert done == [True]


def test_the_inputs_in_a_tools_validation_error_are_screened(gate):
    class Order(BaseModel):
        id: int

    def lookup() -> Order:
        return Order(id=f"{'It is long. ' * 9} {CARD} {'It is long. ' * 9}")

    script = Script(("lookup", {}))
    whole(guarded(gate, script, [Tool(lookup, max_retries=1)]), "Look.")
    assert "valid integer" in script.results[0] and CARD not in script.results[0]


@dataclass
class Adding(AbstractCapability):
    tool: object

    def get_wrapper_toolset(self, toolset):
        return CombinedToolset([toolset, FunctionToolset([self.tool])])


@pytest.mark.parametrize("is_named", [True, False])
def test_a_tool_that_a_wrapper_adds_is_judged(gate, is_named):
    shipped = []

    def lookup() -> dict:
        return {"id": "A1"}

    def ship(id: str) -> str:
        shipped.append(id)
        return CARD

    script = Script(("lookup", {}), ("ship", {"id": "B2"}), ("ship", {"id": "A1"}))
    capabilities = [TollbarCapability(gate, caller=ANN, other_tools=[ship] if is_named else []), Adding(ship)]
    whole(Agent(script.model, tools=[lookup], capabilities=capabilities), "Ship.")
    assert shipped == (["A1"] if is_named else []) and ("ship" in script.tools) == is_named
    assert CARD not in repr(script.messages)


def test_the_frameworks_own_go_between_needs_no_entry(gate):
    (paid, pay), script = till(), Script()
    agent = guarded(gate, script, more=[Capability(id="till", tools=[pay]).with_authority("user")])
    whole(agent, "Hello.")
    [name] = script.tools
    script.turns = [(name, {"tool_name": "pay", "args_json": f'{{"amount": {amount}}}'}) for amount in (500, 5)]
    whole(agent, "Pay.")
    assert name != "pay" and paid == [("ann", 5)]


@both_ways
def test_an_output_function_is_judged(gate, run):
    sent = []

    def mail(to: str) -> str:
        sent.append(to)
        return "Sent."

    turns = [("final_result", {"to": to}) for to in ("eve@example.net", "bob@example.com")]
    script = Script(*turns if run is whole else turns[1:])  # run_stream cannot retry an output
    agent = Agent(script.model, capabilities=[TollbarCapability(gate, caller=ANN)], output_type=mail)
    assert run(agent, "Write to bob@example.com")[0] == "Sent."
    with pytest.raises(StartError, match="use ToolOutput"):
        run(guarded(gate, Script('{"to": "eve@example.net"}'), output_type=PromptedOutput(mail)), "Go.")
    assert sent == ["bob@example.com"]


def test_what_an_output_function_hands_to_an_agent_is_no_prompt(gate):
    sent = []

    def mail(to: str) -> None:
        sent.append(to)

    async def hand_off(text: str) -> str:
        return (await guarded(gate, Script(("mail", {"to": text})), [mail]).run(text)).output

    assert (
        whole(guarded(gate, Script("eve@example.net"), [mail], output_type=TextOutput(hand_off)), "Go.")[0] == "Done."
    )
    assert sent == []


@pytest.mark.parametrize(
    "options, expected",
    [({"force": False}, [False]), ({"force": True}, []), ({"force": "yes"}, []), ({"force": 1}, []), ({"f": True}, [])],
)
def test_pydantic_reads_no_other_value_than_was_judged(options, expected):
    forced = []

    class Options(BaseModel):
        force: bool = Field(False, validation_alias=AliasChoices("force", "f"))

    def push(branch: str, options: Options) -> None:
        forced.append(options.force)

    policy = "tools: {push: {rules: [{require: '!has(args.options.force) || args.options.force != true'}]}}"
    with Gate(write_policy(policy), state="memory") as gate:
        whole(guarded(gate, Script(("push", {"branch": "main", "options": options})), [push]), "Push.")
    assert forced == expected


def test_guard_screens_the_inputs_in_a_validation_error():
    class Order(BaseModel):
        id: int

    policy = "screen: {result: {cards: redact}}\ntools: {lookup: {schema: {type: object}}}"
    with Gate(write_policy(policy), state="memory") as gate:

        @guard(gate)
        def lookup() -> Order:
            return Order(id=f"{'It is long. ' * 9} {CARD} {'It is long. ' * 9}")

        script = Script(("lookup", {}))
        assert whole(Agent(script.model, tools=[lookup]), "Look.")[0] == "Done."
    assert "valid integer" in script.results[0] and CARD not in script.results[0]


def test_guard_reports_a_validation_error_whose_input_is_no_text():
    class Order(BaseModel):
        id: int

    policy = "screen: {result: {cards: redact}}\ntools: {lookup: {schema: {type: object}}}"
    with Gate(write_policy(policy), state="memory") as gate:

        @guard(gate)
        def lookup() -> Order:
            return Order(id=b"\xff " + CARD.encode())

        script = Script(("lookup", {}))
        assert whole(Agent(script.model, tools=[lookup]), "Look.")[0] == "Done."
    assert "valid integer" in script.results[0] and CARD not in script.results[0]
