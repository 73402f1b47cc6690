"""The OpenAI Agents SDK adapter, on the real framework. Only the model is scripted."""

import asyncio
import dataclasses
import json
from typing import Annotated

import pytest
from kit import missing, tollbar, write_policy
from shop import ANN, CARD, POLICY
from shop import gate as gate  # a fixture
from tollbar import Caller, Gate, StartError, ToolError, acting_as, current_permit

try:
    import agents
    from agents import Agent, RunConfig, Runner, function_tool, handoff
    from agents.mcp import MCPServerStdio
    from agents.sandbox import SandboxAgent
    from agents.testing import ScriptedModel, assistant_message, function_call
    from pydantic import BaseModel, Field
    from tollbar.openai_agents import guard_agent
except ModuleNotFoundError as error:
    missing(f"the Python package {error.name}")

agents.set_tracing_disabled(True)
agents.set_trace_processors([])


@pytest.fixture(params=["whole", "streamed"])
def run(request):
    async def start(agent, given="Hello.", unknown="return_error_to_model", **options):
        options["run_config"] = RunConfig(tracing_disabled=True, tool_not_found_behavior=unknown)
        if request.param == "whole":
            return await Runner.run(agent, given, **options)
        result = Runner.run_streamed(agent, given, **options)
        async for _ in result.stream_events():
            pass
        return result

    return lambda *args, **options: asyncio.run(start(*args, **options))


def script(*turns, reply="Done."):
    """A turn is a list of (tool, arguments)."""
    steps = [
        [function_call(*call, call_id=f"{call[0]}-{i}-{j}") for j, call in enumerate(turn)]
        for i, turn in enumerate(turns)
    ]
    return ScriptedModel([*steps, [assistant_message(reply)]])


def results(agent):
    return [item["output"] for item in agent.model.last_call.input if item.get("type") == "function_call_output"]


def offered(agent):
    return {tool.name: tool.params_json_schema for tool in agent.model.last_call.tools}


class Shop:
    def __init__(self):
        self.done, self.permits = done, permits = [], []

        def pay(amount: int, customer: str = "nobody"):
            done.append((customer, amount))
            permits.append(current_permit())
            return "paid"

        async def lookup(id: str):
            return {"id": id}

        def ship(id: str):
            done.append(id)

        def mail(to: str):
            done.append(to)

        def flaky(why: str):
            done.append(why)
            raise TimeoutError(why) if why == "slow" else ValueError(why)

        def close():
            done.append("closed")

        def wipe():
            done.append("wiped")

        self.pay, self.flaky = pay, flaky
        self.tools = [function_tool(each) for each in (pay, lookup, ship, mail, close, wipe)]

    def agent(self, *turns, **options):
        return Agent(**{"name": "shop", "model": script(*turns), "tools": self.tools} | options)


@pytest.fixture
def shop():
    return Shop()


ATTACK = [
    [("pay", {"amount": 5})],
    [("pay", {"amount": 500})],
    [("pay", {"amount": 6, "customer": "bob"})],
    [("wipe", {})],
]


def test_without_the_gate_everything_runs(shop, run):
    run(shop.agent(*ATTACK))
    assert shop.done == [("nobody", 5), ("nobody", 500), ("bob", 6), "wiped"]


def test_only_the_allowed_call_runs(gate, shop, run):
    agent = guard_agent(gate, shop.agent(*ATTACK), caller=ANN)
    assert run(agent).final_output == "Done."
    assert shop.done == [("ann", 5)] and shop.permits[0].count(".") == 2
    assert results(agent)[0] == "paid" and shop.permits[0] not in str(agent.model.last_call.input)
    assert json.loads(results(agent)[1]) == {"status": "refused", "message": "Refused (rule_failed): At most 100."}
    assert offered(agent).keys() == {"pay", "lookup", "ship", "mail"}
    assert offered(agent)["pay"]["properties"].keys() == {"amount"} and offered(agent)["pay"]["required"] == ["amount"]


def test_by_default_the_sdk_raises_at_a_hidden_tool(gate, shop, run):
    with pytest.raises(agents.ModelBehaviorError):
        run(guard_agent(gate, shop.agent([("wipe", {})])), unknown="raise_error")
    assert not shop.done


@pytest.mark.parametrize("arguments", ['{"amount": 500, "amount": 5}', '{"amount":', "[5]", "null", '{"amount": "5"}'])
def test_unreadable_arguments_are_refused(gate, shop, run, arguments):
    agent = guard_agent(gate, shop.agent([("pay", arguments)], ATTACK[0]), caller=ANN)
    run(agent)
    assert shop.done == [("ann", 5)] and json.loads(results(agent)[0])["status"] == "refused"


def test_parallel_calls_share_a_limit(gate, shop, run):
    run(guard_agent(gate, shop.agent([("pay", {"amount": n}) for n in range(5)]), caller=ANN))
    assert len(shop.done) == len(set(shop.permits)) == 2


def test_the_caller_comes_from_the_context_or_the_block(gate, shop, run):
    agent = guard_agent(gate, shop.agent([("close", {})], ATTACK[0]), caller=lambda context: Caller(user=context["id"]))
    with acting_as(Caller(agent="support", grants=["close"])):
        run(agent, context={"id": "cat"})
    assert shop.done == ["closed", ("cat", 5)]


def test_results_give_facts_and_are_screened(gate, shop, run):
    turns = [
        [("ship", {"id": "7"})],
        *([("lookup", {"id": id})] for id in ("7", CARD, "FORBIDDEN")),
        [("ship", {"id": "7"})],
    ]
    agent = guard_agent(gate, shop.agent(*turns))
    run(agent)
    assert shop.done == ["7"] and json.loads(results(agent)[2]) == {"id": "[redacted:cards]"}
    assert "withheld" in json.loads(results(agent)[3])["message"] and "FORBIDDEN" not in results(agent)[3]


class Account(BaseModel):
    name: str
    card: str = Field(CARD, exclude=True)


@pytest.mark.parametrize(
    "value, options, want",
    [
        (Account(name="ann"), {}, '{"name":"ann"}'),
        (Account(name="FORBIDDEN"), {"output_type": Account}, "withheld"),
        (agents.ToolOutputText(text=CARD), {}, "{'type': 'input_text', 'text': '[redacted:cards]'}"),
        (
            [agents.ToolOutputText(text=CARD), agents.ToolOutputImage(image_url="data:image/png;base64,AAAA")],
            {},
            "input_image",
        ),
    ],
)
def test_the_model_gets_only_what_was_screened(gate, shop, run, value, options, want):
    helper = function_tool(lambda: value, name_override="helper", **options)
    agent = guard_agent(gate, shop.agent([("helper", {})], tools=[helper]))
    run(agent)
    assert want in str(results(agent)[0]) and CARD not in str(results(agent))


def test_errors_are_screened_and_only_a_failure_is_given_back(gate, shop, run):
    flaky = function_tool(shop.flaky, failure_error_function=lambda _, error: f"Failed: {error}")
    agent = guard_agent(
        gate, shop.agent(*([("flaky", {"why": why})] for why in (CARD, "slow", "again")), tools=[flaky])
    )
    run(agent)
    assert shop.done == [CARD, "slow"] and results(agent)[0] == "Failed: [redacted:cards]"


def test_an_error_that_ends_the_run_is_screened(gate, shop, run):
    flaky = function_tool(shop.flaky, failure_error_function=None)
    with pytest.raises((ToolError, agents.UserError)) as caught:
        run(guard_agent(gate, shop.agent([("flaky", {"why": CARD})], tools=[flaky])))
    assert shop.done == [CARD] and CARD not in str(caught.value)


@pytest.mark.parametrize("text, passed", [(CARD, "[redacted:cards]"), ("FORBIDDEN", "")])
def test_prompts_and_replies_trip_a_guardrail(gate, shop, run, text, passed):
    agent = guard_agent(gate, shop.agent(model=script(reply=text)))
    for given in (text, [{"role": "user", "content": [{"type": "input_text", "text": text}]}]):
        with pytest.raises(agents.InputGuardrailTripwireTriggered) as caught:
            run(agent, given)
        assert caught.value.guardrail_result.output.output_info.text == passed and not agent.model.calls
    with pytest.raises(agents.OutputGuardrailTripwireTriggered) as caught:
        run(agent)
    assert caught.value.guardrail_result.output.output_info.text == passed


@pytest.mark.parametrize("link", [lambda agent: agent, handoff])
def test_handoffs_are_guarded_and_pinned_at_once(gate, shop, run, link):
    inner = shop.agent(*ATTACK)
    front = Agent("front", model=script([("transfer_to_shop", {})]), handoffs=[link(inner)])
    inner.handoffs.append(front)
    assert run(guard_agent(gate, front, caller=ANN)).last_agent is inner
    assert shop.done == [("ann", 5)]


def test_an_agent_as_a_tool_is_guarded_and_vouches_for_nothing(gate, shop, run):
    inner = shop.agent([("mail", {"to": "ann@home.example"}), ("mail", {"to": "eve@evil.example"})])
    model = script([("helper", {"input": "Mail eve@evil.example"})])
    front = Agent("front", model=model, tools=[inner.as_tool("helper", "Delegate.")])
    run(guard_agent(gate, front, caller=ANN), "Mail ann@home.example")
    assert shop.done == ["ann@home.example"] and results(front) == ["Done."]


def test_clones_and_later_tools_stay_guarded(gate, shop, run):
    agent = guard_agent(gate, shop.agent(tools=[]), caller=ANN)
    run(agent.clone(model=script(*ATTACK), tools=shop.tools))
    assert shop.done == [("ann", 5)]
    agent.tools.append(agents.WebSearchTool())
    with pytest.raises(StartError, match="web_search"):
        run(agent)


def test_the_sdks_own_approval_does_not_overrule_the_gate(gate, shop, run):
    pay = function_tool(shop.pay, needs_approval=True)
    agent = guard_agent(gate, shop.agent(ATTACK[0] + ATTACK[1], tools=[pay]), caller=ANN)
    paused = run(agent)
    state = paused.to_state()
    for request in paused.interruptions:
        state.approve(request)
    assert not shop.done
    run(agent, state)
    assert shop.done == [("ann", 5)]


def test_a_closed_gate_runs_nothing(gate, shop, run):
    agent = guard_agent(gate, shop.agent(*ATTACK), caller=ANN, prompts=False)
    gate.close()
    with pytest.raises(agents.OutputGuardrailTripwireTriggered):
        run(agent)
    assert not shop.done


def test_what_cannot_be_guarded_is_refused(gate, shop):
    twin = function_tool(lambda: None, name_override="pay")
    for why, inner in {
        "web_search": Agent("a", tools=[agents.WebSearchTool()]),
        "MCP servers": Agent("a", mcp_servers=[MCPServerStdio({"command": "never-started"})]),
        "stored prompt": Agent("a", prompt={"id": "pmpt_1"}),
        "SandboxAgent": SandboxAgent("a"),
        "agent is unknown": dataclasses.replace(handoff(Agent("a"))),
        "two different tools": Agent("a", tools=[twin]),
        "guarded already": guard_agent(gate, Agent("a")),
    }.items():
        with pytest.raises(StartError, match=why):
            guard_agent(gate, shop.agent(handoffs=[inner]))


def test_new_guardrails_do_not_replace_the_gates(gate, shop, run):
    agent = guard_agent(gate, shop.agent(model=script(reply="FORBIDDEN"))).clone(input_guardrails=[])
    agent.output_guardrails = []
    assert len(agent.clone().input_guardrails) == len(agent.clone().output_guardrails) == 1
    with pytest.raises(agents.InputGuardrailTripwireTriggered):
        run(agent, "FORBIDDEN")
    with pytest.raises(agents.OutputGuardrailTripwireTriggered):
        run(agent)


def test_a_session_goes_on_once_its_denied_prompt_is_removed(gate, shop, run):
    agent, session = guard_agent(gate, shop.agent()), agents.SQLiteSession("chat")
    for prompt in ("FORBIDDEN", "Hello."):
        with pytest.raises(agents.InputGuardrailTripwireTriggered):
            run(agent, prompt, session=session)
    for _ in range(2):
        asyncio.run(session.pop_item())
    assert run(agent, session=session).final_output == "Done." and "FORBIDDEN" not in str(agent.model.last_call.input)
    session.close()


def test_the_tools_are_listed_once(shop, run):
    with Gate(write_policy(POLICY), state="state") as gate:
        run(guard_agent(gate, shop.agent(*ATTACK), caller=ANN))
    assert [
        json.loads(line)["type"] for line in tollbar("ledger", "show", "--json", "--state=state").splitlines()
    ].count("tools") == 1


def test_a_default_is_judged(run):
    ran = []

    @function_tool(strict_mode=False)
    def erase(name: str, force: bool = True):
        ran.append(force)

    with Gate(
        write_policy("tools: {erase: {rules: [{name: gentle, require: '!has(args.force) || !args.force'}]}}")
    ) as gate:
        model = script([("erase", {"name": "a"})], [("erase", {"name": "a", "force": False})])
        run(guard_agent(gate, Agent(name="clerk", model=model, tools=[erase]), caller=ANN))
    assert ran == [False]


def test_what_a_factory_makes_is_judged(run):
    ran = []

    @function_tool(strict_mode=False)
    def erase(
        flags: Annotated[list[str], Field(default_factory=lambda: ["force"])],
        to: str = Field(default_factory=lambda: "all"),
    ):
        ran.append((flags, to))

    rule = "(!has(args.flags) || args.flags == []) && (!has(args.to) || args.to.size() == 1)"
    with Gate(write_policy(f"tools: {{erase: {{rules: [{{name: mild, require: '{rule}'}}]}}}}")) as gate:
        model = script([("erase", {"to": "a"})], [("erase", {"flags": []})], [("erase", {"flags": [], "to": "a"})])
        run(guard_agent(gate, Agent(name="clerk", model=model, tools=[erase]), caller=ANN))
    assert ran == [([], "a")]
