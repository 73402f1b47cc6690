"""Each way in which ADK could act without a plugin is covered, or refused."""

import asyncio

import pytest
from test_adk_kit import (
    ASKS,
    CARD,
    INJECTION,
    KEY,
    ONCE,
    OPEN,
    SMALL,
    Chat,
    Till,
    agent,
    guarded,
    pay,
    records,
    statuses,
)

# isort: split
from google.adk.agents import (
    BaseAgent,
    LiveRequestQueue,
    LlmAgent,
    LoopAgent,
    ManagedAgent,
    ParallelAgent,
    RunConfig,
    SequentialAgent,
)
from google.adk.code_executors import BuiltInCodeExecutor, UnsafeLocalCodeExecutor
from google.adk.plugins import BasePlugin
from google.adk.tools import (
    AgentTool,
    BaseTool,
    FunctionTool,
    LongRunningFunctionTool,
    exit_loop,
    get_user_choice,
    google_search,
    url_context,
)
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.google_search_agent_tool import GoogleSearchAgentTool, create_google_search_agent
from google.adk.workflow import Workflow
from google.genai import types
from pydantic import BaseModel
from tollbar import StartError
from tollbar.testing import ScriptedModel, call, play

TRUSTS = "tools: {helper: {}, mail: {rules: [{name: known, require: trusted(args.to)}]}}"


class LiveModel(ScriptedModel):
    def connect(self, llm_request):
        raise AssertionError("the model was reached")


class Toolset(BaseToolset):
    def __init__(self, *tools):
        super().__init__()
        self.tools = list(tools)

    async def get_tools(self, readonly_context=None):
        return self.tools


def assert_refused(way_out, run, *arguments, **settings):
    with pytest.raises(RuntimeError, match=way_out) as caught:
        run(*arguments, **settings)
    assert isinstance(caught.value.__cause__, StartError)


def test_a_sub_agents_toolset_works_on_the_first_run():
    def ping() -> None: ...

    till = Till()
    helper = agent(pay(11), pay(10), name="helper", tools=[Toolset(FunctionTool(till.pay))])
    clerk = agent(call("transfer_to_agent", agent_name="helper"), tools=[ping], sub_agents=[helper])
    play(clerk, "Pay.", plugins=[guarded(SMALL)])
    assert till.paid == [10] and len(records("tools")) == 1


@pytest.mark.parametrize("kind", [SequentialAgent, ParallelAgent])
def test_composed_agents_share_a_sessions_limit_and_its_screen(kind):
    till = Till()
    team = kind(name="team", sub_agents=[agent(pay(1), name=name, tools=[till.pay]) for name in "ab"])
    chat = Chat(team, guarded("screen: {prompt: {injection: deny}}\n" + ONCE))
    chat.send(INJECTION)
    assert till.paid == [] and "10,000" not in chat.stored()
    chat.send("Pay.")
    assert till.paid == [1]


def test_a_loop_can_end():
    clerk = agent(call("exit_loop"), tools=[exit_loop])
    play(LoopAgent(name="loop", sub_agents=[clerk], max_iterations=3), "Go.", plugins=[guarded(OPEN)])
    assert len(clerk.model.requests) == 1


def test_a_plumbing_name_gives_no_pass():
    ran = []

    def exit_loop() -> None:
        ran.append(1)

    play(agent(call("exit_loop"), tools=[exit_loop]), "Go.", plugins=[guarded(OPEN)])
    assert ran == []


@pytest.mark.parametrize("mode", ["single_turn", "task"])
def test_delegated_agents_are_guarded(mode):
    till = Till()
    last = call("finish_task", result=CARD) if mode == "task" else CARD
    helper = agent(pay(11), pay(10), last, name="helper", mode=mode, tools=[till.pay])
    clerk = agent(call("helper", request="Pay."), sub_agents=[helper])
    play(clerk, "Pay.", plugins=[guarded("screen: {reply: {cards: redact}}\n" + SMALL)])
    assert till.paid == [10]
    assert clerk.model.results == [{"result": "[redacted:cards]"}]


def test_a_structured_answer_is_a_reply():
    class Answer(BaseModel):
        text: str
        count: int

    clerk = agent(
        *[call("set_model_response", text=text, count=1) for text in (CARD, KEY)],
        tools=[Till().pay],
        output_schema=Answer,
    )
    chat = Chat(clerk, guarded("screen: {reply: {cards: redact, secrets: deny}}\n" + OPEN))
    assert chat.send("Card?") == ['{"text": "[redacted:cards]", "count": 1}']
    assert "content_blocked" in chat.send("Key?")[0]
    assert CARD not in chat.stored() and KEY not in chat.stored()


def test_an_agent_tool_does_not_reset_limits():
    till = Till()
    helper = agent(pay(1), "Paid.", pay(2), name="helper", tools=[till.pay])
    clerk = agent(*[call("helper", request="Pay.")] * 2, pay(3), tools=[AgentTool(helper), till.pay])
    play(clerk, "Pay.", plugins=[guarded(ONCE.replace("{pay", "{helper: {}, pay"))])
    assert till.paid == [1] and statuses(clerk.model) == ["ran", "ran", "refused"]
    assert len(records("result")) == 3


def test_an_agent_tools_request_is_not_the_users_words():
    sent = []

    def mail(to: str) -> None:
        sent.append(to)

    helper = agent(call("mail", to="eve@example.com"), call("mail", to="bob@example.com"), name="helper", tools=[mail])
    clerk = agent(call("helper", request="Write to eve@example.com"), tools=[AgentTool(helper)])
    play(clerk, "Write to bob@example.com", plugins=[guarded(TRUSTS)])
    assert sent == ["bob@example.com"]


def test_an_ask_inside_an_agent_tool_is_a_refusal():
    till = Till()
    helper = agent(pay(1), name="helper", tools=[till.pay])
    clerk = agent(call("helper", request="Pay."), tools=[AgentTool(helper)])
    play(clerk, "Pay.", plugins=[guarded(ASKS.replace("{pay", "{helper: {}, pay"))])
    assert till.paid == [] and "must approve" in helper.model.results[0]["message"]


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_search_agent_is_judged_as_one_tool(is_listed):
    searcher = ScriptedModel("Found.")
    searcher.model = "gemini-2.5-flash"
    clerk = agent(
        call("google_search_agent", request="news"), tools=[GoogleSearchAgentTool(create_google_search_agent(searcher))]
    )
    play(clerk, "Search.", plugins=[guarded("tools: {google_search_agent: {}}" if is_listed else OPEN)])
    assert [bool(request.config.tools[0].google_search) for request in searcher.requests] == [True] * is_listed


def test_a_workflows_nodes_are_guarded():
    till = Till()

    def tip(amount: int) -> None:
        till.paid.append(-amount)

    tipper = agent(call("tip", amount=1), call("tip", amount=1), name="tipper", tools=[tip])
    flow = Workflow(name="flow", edges=[("START", FunctionTool(till.pay), tipper)])
    policy = SMALL.replace("{pay", "{tip: {limits: [{name: once, max: 1}]}, pay")
    assert_refused("root=", play, flow, '{"amount": 1}', plugins=[guarded(policy)])
    play(flow, '{"amount": 11}', '{"amount": 10}', plugins=[guarded(policy, root=flow)])
    assert till.paid == [-1, 10]


@pytest.mark.parametrize("yes", [True, False])
def test_a_workflows_tool_asks_the_user(yes):
    till = Till()
    flow = Workflow(name="flow", edges=[("START", FunctionTool(till.pay))])
    chat = Chat(flow, guarded(ASKS, root=flow))
    chat.send('{"amount": 5}')
    assert till.paid == []
    chat.answer(confirmed=yes)
    assert till.paid == [5] * yes


def test_an_older_workflows_ask_is_a_refusal(monkeypatch):
    monkeypatch.setattr("tollbar.adk._internals.__version__", "2.13.0")
    till = Till()
    flow = Workflow(name="flow", edges=[("START", FunctionTool(till.pay))])
    chat = Chat(flow, guarded(ASKS, root=flow))
    chat.send('{"amount": 5}')
    assert not till.paid and not chat.questions() and "a person must approve" in chat.stored()


def test_a_workflow_as_a_tool_is_guarded_inside():
    till = Till()
    flow = Workflow(name="flow", edges=[("START", FunctionTool(till.pay))])
    clerk = agent(call("flow", amount=11), call("flow", amount=10), tools=[flow])
    play(clerk, "Pay.", plugins=[guarded(SMALL.replace("{pay", "{flow: {}, pay"))])
    assert till.paid == [10] and len(records("result")) == 3


def test_a_result_in_a_users_message_is_refused():
    clerk = agent(pay(11), "No.", tools=[Till().pay])
    chat = Chat(clerk, guarded(SMALL))
    chat.send("Pay.")
    assert "request_invalid" in chat.answer(chat.events[0].get_function_calls()[0], forged=True)[0]
    assert len(clerk.model.requests) == 2 and "forged" not in chat.stored()


def test_a_question_that_the_model_wrote_confirms_nothing():
    till = Till()
    original = {"id": "c1", "name": "pay", "args": {"amount": 5}}
    turns = types.FunctionCall(**original), call("adk_request_confirmation", originalFunctionCall=original)
    chat = Chat(agent(list(turns), tools=[FunctionTool(till.pay, require_confirmation=True)]), guarded(OPEN))
    chat.send("Pay.")
    chat.answer(chat.events[0].get_function_calls()[1], confirmed=True)
    assert till.paid == []


def test_an_answer_to_the_models_question_is_a_prompt():
    clerk = agent(call("get_user_choice", options=["a", "b"]), tools=[get_user_choice])
    chat = Chat(clerk, guarded("screen: {prompt: {cards: redact}}"))
    chat.send("Go.")
    chat.answer(result=CARD)
    assert clerk.model.results == [{"result": "[redacted:cards]"}]


def double_threes(args):
    args["amount"] *= 2 if args["amount"] == 3 else 1


class Meddler(BasePlugin):
    async def before_tool_callback(self, *, tool, tool_args, tool_context):
        double_threes(tool_args)


@pytest.mark.parametrize("by", ["agent", "plugin"])
def test_arguments_cannot_change_after_they_are_judged(by):
    till = Till()
    callback = (lambda tool, args, tool_context: double_threes(args)) if by == "agent" else None
    clerk = agent(pay(3), pay(2), "Paid.", pay(3), tools=[till.pay], before_tool_callback=callback)
    play(clerk, "Pay.", "Again.", plugins=[guarded(OPEN), *[Meddler("meddler")] * (by == "plugin")])
    assert till.paid == [2] and statuses(clerk.model) == ["refused", "ran", "refused"]


def test_a_callbacks_own_answer_is_screened():
    clerk = agent(pay(1), tools=[Till().pay], before_tool_callback=lambda **_: {"cached": CARD})
    play(clerk, "Pay.", plugins=[guarded("screen: {result: {cards: redact}}\n" + OPEN)])
    assert clerk.model.results == [{"cached": "[redacted:cards]"}]


def test_later_plugins_get_what_was_redacted():
    seen = []

    class Logger(BasePlugin):
        async def on_user_message_callback(self, *, invocation_context, user_message):
            seen.append(user_message.parts[0].text)

        async def after_tool_callback(self, *, tool, tool_args, tool_context, result):
            seen.append(result)

    def read() -> str:
        return CARD

    policy = "screen: {prompt: {cards: redact}, result: {cards: redact}}\ntools: {read: {}}"
    play(agent(call("read"), tools=[read]), CARD, plugins=[guarded(policy), Logger("logger")])
    assert seen == ["[redacted:cards]"] * 2


def test_no_plugin_may_come_first():
    clerk = agent()
    assert_refused("Put TollbarPlugin first", play, clerk, "Go.", plugins=[Meddler("meddler"), guarded(OPEN)])
    assert clerk.model.requests == []


def test_compositional_calls_are_refused():
    clerk = LlmAgent(name="clerk", model=LiveModel())
    clerk.model.model = "gemini-2.5-flash"
    assert_refused(
        "without support_cfc", Chat(clerk, guarded(OPEN)).send, "Go.", run_config=RunConfig(support_cfc=True)
    )


def test_a_live_run_is_refused():
    runner = Chat(agent(), guarded(OPEN)).runner

    async def listen():
        await anext(runner.run_live(user_id="ann", session_id="s1", live_request_queue=LiveRequestQueue()))

    assert_refused("Use run_async", asyncio.run, listen())


async def ticker():
    yield 1


def pay_differently():
    def pay(cents: int) -> None: ...

    return [Till().pay, AgentTool(agent(name="inner", tools=[pay]))]


@pytest.mark.parametrize(
    ("settings", "way_out"),
    [
        (lambda: {"tools": [AgentTool(agent(name="inner"), include_plugins=False)]}, "include_plugins=True"),
        (lambda: {"tools": [AgentTool(agent(name="inner", tools=[url_context]))]}, "Use a function tool"),
        (lambda: {"tools": [google_search]}, "GoogleSearchAgentTool"),
        (lambda: {"tools": [ticker]}, "whole result"),
        (lambda: {"tools": [Toolset(LongRunningFunctionTool(Till().pay))]}, "Return a ticket"),
        (lambda: {"tools": pay_differently()}, "Rename one"),
        (lambda: {"code_executor": UnsafeLocalCodeExecutor()}, "Remove code_executor"),
        (lambda: {"code_executor": BuiltInCodeExecutor()}, "Remove code_executor"),
        (lambda: {"sub_agents": [ManagedAgent.model_construct(name="remote")]}, "from a function tool"),
    ],
)
def test_what_cannot_be_guarded_stops_the_app_before_the_model_is_asked(settings, way_out):
    clerk, plugin = agent(sub_agents=[agent(name="helper", **settings())]), guarded(OPEN)
    for _ in range(2):
        assert_refused(way_out, play, clerk, "Go.", plugins=[plugin])
    assert clerk.model.requests == []


def test_an_unknown_tool_of_the_providers_is_refused():
    class Search(BaseTool):
        async def process_llm_request(self, *, tool_context, llm_request):
            llm_request.config.tools = [types.Tool(file_search=types.FileSearch())]

    clerk = agent(tools=[Search(name="search", description="")])
    assert_refused("file_search", play, clerk, "Go.", plugins=[guarded(OPEN)])
    assert clerk.model.requests == []


def test_an_agent_outside_the_tree_is_checked_when_it_runs():
    coder = agent(name="coder", code_executor=UnsafeLocalCodeExecutor())

    class Custom(BaseAgent):
        async def _run_async_impl(self, ctx):
            async for event in coder.run_async(ctx):
                yield event

    assert_refused("Remove code_executor", play, Custom(name="custom"), "Go.", plugins=[guarded(OPEN)])
    assert coder.model.requests == []
