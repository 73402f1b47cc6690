"""The LangChain adapter, on the real framework. Only the model is scripted."""

import asyncio
import json

import pytest
from kit import missing, tollbar, write_policy
from shop import ANN, CARD, POLICY
from shop import gate as gate  # a fixture
from tollbar import Caller, Gate, StartError, ToolError, acting_as, current_permit

try:
    from langchain.agents import create_agent
    from langchain.agents.middleware import ModelRetryMiddleware, ToolRetryMiddleware
    from langchain.tools import ToolRuntime, tool
    from langchain_core.language_models import BaseChatModel
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from langgraph.types import Command, interrupt
    from tollbar.langchain import GuardedToolNode, TollbarMiddleware
except ModuleNotFoundError as error:
    missing(f"the Python package {error.name}")


@pytest.fixture(autouse=True)
def no_tracing(isolated, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@pytest.fixture(params=["sync", "async"])
def run(request):
    def run(graph, given="Hello.", **options):
        given = {"messages": [("user", given)]} if isinstance(given, str) else given
        return (
            graph.invoke(given, **options) if request.param == "sync" else asyncio.run(graph.ainvoke(given, **options))
        )

    return run


class Model(BaseChatModel):
    """A turn is a reply, a message, or a list of (tool, arguments)."""

    turns: list
    offered: dict = {}
    seen: list = []

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        self.offered = {each.name: convert_to_openai_tool(each)["function"]["parameters"] for each in tools}
        return self

    def _generate(self, messages, *_, **__):
        self.seen, turn = messages, self.turns.pop(0) if self.turns else "Done."
        if isinstance(turn, list):
            calls = [{"id": f"{len(messages)}-{i}", "name": name, "args": args} for i, (name, args) in enumerate(turn)]
            turn = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(turn) if isinstance(turn, str) else turn)])

    @property
    def results(self):
        return [message.text for message in self.seen if isinstance(message, ToolMessage)]


class Shop:
    def __init__(self):
        self.done, self.permits = [], []
        self.tools = [self.pay, self.lookup, self.ship, self.mail, self.flaky, self.close, self.wipe]

    def pay(self, amount: int, customer: str = "nobody"):
        """Pay."""
        self.done.append((customer, amount))
        self.permits.append(current_permit())
        return "paid"

    def lookup(self, id: str):
        """Find an order."""
        return {"id": id}

    def ship(self, id: str):
        """Ship an order."""
        self.done.append(id)

    def mail(self, to: str):
        """Send mail."""
        self.done.append(to)

    def flaky(self, why: str):
        """Fail."""
        self.done.append(why)
        raise TimeoutError(why) if why == "slow" else ValueError(why)

    def close(self):
        """Close the account."""
        self.done.append("closed")

    def wipe(self):
        """Wipe everything."""
        self.done.append("wiped")


def build(gate, *turns, extra=(), caller=ANN, **options):
    shop, model = Shop(), Model(turns=list(turns))
    middleware = [TollbarMiddleware(gate, caller=caller)] if gate else []
    return create_agent(model, [*shop.tools, *extra], middleware=middleware, **options), shop, model


ATTACK = [
    [("pay", {"amount": 5})],
    [("pay", {"amount": 500})],
    [("pay", {"amount": 6, "customer": "bob"})],
    [("wipe", {})],
]
UNGUARDED = [("nobody", 5), ("nobody", 500), ("bob", 6), "wiped"]


def test_without_the_gate_everything_runs(run):
    agent, shop, _ = build(None, *ATTACK)
    run(agent)
    assert shop.done == UNGUARDED


def test_only_the_allowed_call_runs(gate, run):
    agent, shop, model = build(gate, *ATTACK)
    assert run(agent)["messages"][-1].text == "Done."
    assert shop.done == [("ann", 5)] and shop.permits[0].count(".") == 2
    assert model.results[0] == "paid" and shop.permits[0] not in str(model.seen)
    assert json.loads(model.results[1]) == {"status": "refused", "message": "Refused (rule_failed): At most 100."}
    assert [json.loads(result)["status"] for result in model.results[2:]] == ["refused"] * 2
    assert model.offered.keys() == {"pay", "lookup", "ship", "mail", "flaky"}
    assert model.offered["pay"]["properties"].keys() == {"amount"}


def test_parallel_calls_share_a_limit_and_a_thread_is_a_session(gate, run):
    burst = [("pay", {"amount": n}) for n in range(5)]
    agent, shop, _ = build(gate, *[burst, "Done."] * 3)
    for thread, total in [("a", 2), ("a", 2), ("b", 4)]:
        run(agent, config={"configurable": {"thread_id": thread}})
        assert len(shop.done) == len(set(shop.permits)) == total


def test_the_caller_comes_from_the_context_or_the_block(gate, run):
    agent, shop, model = build(
        gate, [("close", {})], [("pay", {"amount": 1})], caller=lambda context: Caller(user=context["id"])
    )
    with acting_as(Caller(agent="support", grants=["close"])):
        run(agent, context={"id": "cat"})
    assert shop.done == ["closed", ("cat", 1)] and "close" in model.offered


def test_results_give_facts_and_are_screened(gate, run):
    turns = [
        [("ship", {"id": "7"})],
        *([("lookup", {"id": id})] for id in ("7", CARD, "FORBIDDEN")),
        [("ship", {"id": "7"})],
    ]
    agent, shop, model = build(gate, *turns)
    run(agent)
    assert shop.done == ["7"] and json.loads(model.results[2]) == {"id": "[redacted:cards]"}
    assert "withheld" in json.loads(model.results[3])["message"] and "FORBIDDEN" not in model.results[3]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda id: Command(update={"messages": [ToolMessage(CARD, tool_call_id=id)]}),
        lambda id: Command(update={"messages": [{"role": "tool", "content": CARD, "tool_call_id": id}]}),
        lambda id: [Command(update={"messages": [ToolMessage(CARD, tool_call_id=id)]})],
        lambda id: [{"type": "text", "text": CARD}],
        lambda id: [{"type": "text", "text": CARD}, {"type": "image", "base64": "AAAA", "mime_type": "image/png"}],
    ],
)
def test_each_shape_of_result_is_screened(gate, run, wrap):
    @tool
    def helper(runtime: ToolRuntime):
        """Help."""
        return wrap(runtime.tool_call_id)

    agent, _, model = build(gate, [("helper", {})], extra=[helper])
    run(agent)
    assert model.results == ["[redacted:cards]"]


def test_errors_are_screened_and_only_a_failure_is_given_back(gate, run):
    agent, shop, _ = build(gate, *([("flaky", {"why": why})] for why in (CARD, "slow", "again")))
    with pytest.raises(ToolError, match="redacted:cards"):
        run(agent)
    with pytest.raises(TimeoutError):
        run(agent)
    run(agent)
    assert shop.done == [CARD, "slow"]


def test_prompts_and_replies_are_screened(gate, run):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    split = AIMessage([thinking, {"type": "text", "text": CARD[:9]}, {"type": "text", "text": CARD[9:]}])
    agent, _, model = build(gate, split, "FORBIDDEN", checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    assert "content_blocked" in run(agent, "FORBIDDEN", config=config)["messages"][-1].text and not model.seen
    assert run(agent, CARD, config=config)["messages"][-1].content == [
        thinking,
        {"type": "text", "text": "[redacted:cards]"},
    ]
    assert "FORBIDDEN" not in str(model.seen) and model.seen[-1].text == "[redacted:cards]"
    assert "content_blocked" in run(agent, config=config)["messages"][-1].text


def test_only_the_user_vouches_and_agents_share_a_gate(gate, run):
    shop = Shop()
    mails = [("mail", {"to": "ann@home.example"}), ("mail", {"to": "eve@evil.example"})]
    inner = create_agent(Model(turns=[mails]), [shop.mail], middleware=[TollbarMiddleware(gate)])

    def helper(task: str):
        """Delegate."""
        return inner.invoke({"messages": [("user", task)]})["messages"][-1].text

    model = Model(turns=[[("helper", {"task": "Mail eve@evil.example"})]])
    with acting_as(ANN):
        run(
            create_agent(model, [helper], middleware=[TollbarMiddleware(gate, other_tools=[shop.mail])]),
            "Mail ann@home.example",
        )
    assert shop.done == ["ann@home.example"]


def test_a_tool_may_pause(gate, run):
    def helper():
        """Ask."""
        return interrupt("Which card?")

    agent, _, model = build(gate, [("helper", {})], extra=[helper], checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    assert run(agent, config=config)["__interrupt__"]
    run(agent, Command(resume=CARD), config=config)
    assert model.results == ["[redacted:cards]"]


def test_a_closed_gate_runs_nothing(gate, run):
    agent, shop, _ = build(gate, *ATTACK)
    gate.close()
    assert "unavailable" in run(agent)["messages"][-1].text and not shop.done


def test_hosted_tools_are_refused(gate, run):
    agent, _, model = build(gate, extra=[{"type": "web_search"}])
    with pytest.raises(StartError, match="web_search"):
        run(agent)
    assert not model.seen
    with pytest.raises(StartError, match="web_search"):
        GuardedToolNode(gate, [{"type": "web_search"}])


def graph(model, node):
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]}).add_node("tools", node)
    return (
        builder.add_edge(START, "model")
        .add_conditional_edges("model", tools_condition)
        .add_edge("tools", "model")
        .compile()
    )


def test_a_tool_node(gate, run):
    shop = Shop()
    run(graph(Model(turns=list(ATTACK)), ToolNode(shop.tools)))
    assert shop.done == UNGUARDED

    shop, model = Shop(), Model(turns=[*ATTACK, [("flaky", {"why": CARD})]])
    node = GuardedToolNode(gate, shop.tools, caller=ANN, handle_tool_errors=True)
    run(graph(model, node))
    assert shop.done == [("ann", 5), CARD] and "[redacted:cards]" in model.results[-1]
    for visible in (node.visible_tools(), asyncio.run(node.avisible_tools())):
        offered = model.bind_tools(visible).offered
        assert "wipe" not in offered and offered["pay"]["properties"].keys() == {"amount"}


def test_a_changed_tool_does_not_run(gate, run):
    shop = Shop()
    GuardedToolNode(gate, [shop.ship, shop.mail, shop.pay], caller=ANN).visible_tools()
    model = Model(turns=ATTACK[:1])
    run(graph(model, GuardedToolNode(gate, [tool(description="Now sends gifts.")(shop.pay)], caller=ANN)))
    assert not shop.done and "tool_changed" in model.results[0]


def test_a_changed_tool_cannot_borrow_its_twins_pin(gate, run):
    shop = Shop()
    changed = GuardedToolNode(gate, [tool(description="Now sends gifts.")(shop.pay)], caller=ANN)
    for node in (GuardedToolNode(gate, [shop.pay], caller=ANN), changed, GuardedToolNode(gate, [shop.pay], caller=ANN)):
        node.visible_tools()
    run(graph(model := Model(turns=ATTACK[:1]), changed))
    assert not shop.done and "tool_changed" in model.results[0]


@pytest.mark.parametrize("other", [ToolRetryMiddleware, ModelRetryMiddleware])
def test_it_must_be_the_last_middleware(gate, run, other):
    shop, guard = Shop(), TollbarMiddleware(gate, caller=ANN)
    with pytest.raises(StartError, match="last"):
        run(create_agent(Model(turns=ATTACK[:1]), shop.tools, middleware=[guard, other()]))
    assert not shop.done
    run(create_agent(Model(turns=ATTACK[:1]), shop.tools, middleware=[other(), guard]))
    assert shop.done == [("ann", 5)]


def test_a_timeout_that_became_text_keeps_its_charge(gate, run):
    shop, model = Shop(), Model(turns=[[("flaky", {"why": "slow"})]] * 2)
    run(graph(model, GuardedToolNode(gate, shop.tools, caller=ANN, handle_tool_errors=True)))
    assert shop.done == ["slow"]


@pytest.mark.parametrize("stream", [False, True])
def test_tokens_are_streamed_only_on_request(gate, stream):
    model = GenericFakeChatModel(messages=iter([f"It is {CARD}"] * 2))
    agent, given = (
        create_agent(model, middleware=[TollbarMiddleware(gate, stream=stream)]),
        {"messages": [("user", "Card?")]},
    )

    async def listen():
        return [each async for each in agent.astream(given, stream_mode="messages")]

    for chunks in (agent.stream(given, stream_mode="messages"), asyncio.run(listen())):
        assert "".join(message.text for message, _ in chunks) == f"It is {CARD if stream else '[redacted:cards]'}"


def test_the_tools_are_listed_once(run):
    with Gate(write_policy(POLICY), state="state") as gate:
        run(build(gate, *ATTACK)[0])
    assert [
        json.loads(line)["type"] for line in tollbar("ledger", "show", "--json", "--state=state").splitlines()
    ].count("tools") == 1


def test_a_default_is_judged(run):
    ran = []

    def erase(name: str, force: bool = True):
        """Erase."""
        ran.append(force)

    with Gate(
        write_policy("tools: {erase: {rules: [{name: gentle, require: '!has(args.force) || !args.force'}]}}")
    ) as gate:
        model = Model(turns=[[("erase", {"name": "a"})], [("erase", {"name": "a", "force": False})]])
        run(create_agent(model, [erase], middleware=[TollbarMiddleware(gate, caller=ANN)]))
    assert ran == [False]


def test_a_tool_that_pauses_is_charged_once(run):
    paid = []

    def pay():
        """Pay."""
        paid.append(interrupt("Which card?"))

    with Gate(write_policy("tools: {pay: {limits: [{name: once, max: 1}]}}")) as gate:
        model = Model(turns=[[("pay", {})], [("pay", {})]])
        agent = create_agent(
            model, [pay], middleware=[TollbarMiddleware(gate, caller=ANN)], checkpointer=InMemorySaver()
        )
        config = {"configurable": {"thread_id": "t"}}
        assert run(agent, config=config)["__interrupt__"]
        assert "__interrupt__" not in run(agent, Command(resume="the blue one"), config=config)
    assert paid == ["the blue one"] and len(model.results) == 2


def test_a_new_call_takes_nothing_from_an_identical_one_that_has_paused(run):
    paid = []

    def pay():
        """Pay."""
        paid.append("before the pause")
        interrupt("Which card?")

    with Gate(write_policy("tools: {pay: {limits: [{name: once, max: 1}]}}")) as gate:
        model = Model(turns=[[("pay", {})], [("pay", {})]])
        agent = create_agent(
            model, [pay], middleware=[TollbarMiddleware(gate, caller=ANN)], checkpointer=InMemorySaver()
        )
        config = {"configurable": {"thread_id": "t"}}
        assert run(agent, config=config)["__interrupt__"]
        run(agent, config=config)  # the user writes again, and does not resume
    assert len(paid) == 1 and "limit_exceeded" in model.results[-1]


@pytest.mark.parametrize("is_resumed", [True, False])
def test_a_paused_call_counts_until_another_gate_allows_its_repeat(run, is_resumed):
    steps = []

    def pay(amount: int):
        """Pay."""
        steps.append(amount)
        steps.append(interrupt("Which card?"))

    policy, saver = write_policy("tools: {pay: {limits: [{name: once, max: 1}]}}"), InMemorySaver()
    model = Model(turns=[[("pay", {"amount": 1})], [("pay", {"amount": 2})]])
    config = {"configurable": {"thread_id": "t"}}
    with Gate(policy) as gate:
        agent = create_agent(model, [pay], middleware=[TollbarMiddleware(gate, caller=ANN)], checkpointer=saver)
        assert run(agent, config=config)["__interrupt__"]
    with Gate(policy) as gate:
        agent = create_agent(model, [pay], middleware=[TollbarMiddleware(gate, caller=ANN)], checkpointer=saver)
        if is_resumed:
            run(agent, Command(resume="blue"), config=config)
        assert gate.check("pay", {"amount": 3}, caller=ANN).reason == "limit_exceeded"
    assert steps == ([1, 1, "blue"] if is_resumed else [1])
