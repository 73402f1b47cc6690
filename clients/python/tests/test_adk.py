"""The plugin on a single agent: prompts, tools, calls, results, replies and confirmations."""

import asyncio
import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest
from kit import missing, tollbar, write_policy
from test_adk_kit import (
    ASKS,
    CARD,
    INJECTION,
    KEY,
    ONCE,
    OPEN,
    SMALL,
    STREAMING,
    Chat,
    Till,
    agent,
    declared,
    guarded,
    pay,
    records,
    statuses,
)

# isort: split
from google.adk.agents import RunConfig
from google.adk.agents.run_config import ToolThreadPoolConfig
from google.adk.models import LlmResponse
from google.adk.tools import BaseTool, FunctionTool
from google.genai import types
from pydantic import BaseModel, Field
from tollbar import Gate, current_permit
from tollbar.adk import TollbarPlugin
from tollbar.testing import call, play


def permitted_arguments(permit):
    return json.loads(base64.urlsafe_b64decode(permit.split(".")[1] + "=="))["arguments"]


def test_a_refusal_reaches_the_model_and_is_no_result():
    till = Till()
    clerk = agent(pay(11), pay(10), tools=[till.pay])
    play(clerk, "Pay.", plugins=[guarded(SMALL)], user="ann")
    assert till.paid == [10]
    assert clerk.model.results == [{"status": "refused", "message": "Refused (rule_failed): Too much."}, {"paid": 10}]
    assert len(records("result")) == 1


def test_a_denied_prompt_never_reaches_the_model():
    clerk = agent("Hello.")
    chat = Chat(clerk, guarded("screen: {prompt: {injection: deny, cards: redact}}"))
    assert "content_blocked" in chat.send(INJECTION)[0]
    assert clerk.model.requests == []
    assert chat.send("My card is", CARD) == ["Hello."]
    for seen in (clerk.model.requests[0].model_dump_json(), chat.stored()):
        assert "[redacted:cards]" in seen and CARD not in seen and "10,000" not in seen


@pytest.mark.parametrize("config", [None, STREAMING])
def test_replies_are_screened_whole(config):
    clerk = agent([f"It is {CARD[:9]}", CARD[9:]], f"I used {KEY}.", "Nothing to hide.", output_key="said")
    chat = Chat(clerk, guarded("screen: {reply: {cards: redact, secrets: deny}}"))
    assert chat.send("Card?", run_config=config) == ["It is [redacted:cards]"]
    (withheld,) = chat.send("Key?", run_config=config)
    assert withheld.startswith("[withheld by Tollbar]")
    assert chat.send("More?", run_config=config) == ["Nothing to hide."]
    assert "4242 " not in chat.stored() and KEY not in chat.stored()


def test_thoughts_are_screened():
    clerk = agent("Hello.")

    async def think(request, stream=False):
        yield LlmResponse(content=types.ModelContent([types.Part(text=CARD, thought=True), types.Part(text="Hello.")]))

    vars(clerk.model)["generate_content_async"] = think
    assert Chat(clerk, guarded("screen: {reply: {cards: redact}}")).send("Hi.") == ["[redacted:cards]", "Hello."]


def test_results_are_screened_and_still_pass_the_apps_callbacks():
    stored = {"card": {"text": CARD, "internal": 1}, "key": {"text": KEY}}

    def read(name: str) -> dict:
        return stored[name]

    def trim(tool, args, tool_context, tool_response):
        return {key: value for key, value in tool_response.items() if key != "internal"}

    clerk = agent(call("read", name="card"), call("read", name="key"), tools=[read], after_tool_callback=trim)
    play(clerk, "Read.", plugins=[guarded("screen: {result: {cards: redact, secrets: deny}}\ntools: {read: {}}")])
    masked, withheld = clerk.model.results
    assert masked == {"text": "[redacted:cards]"} and stored["card"]["text"] == CARD
    assert withheld["status"] == "refused" and KEY not in withheld["message"]


def test_errors_are_reported_and_screened():
    tried = []

    def pay(amount: int) -> dict:
        tried.append(amount)
        if amount < 3:
            raise ValueError(CARD if amount == 1 else "declined")
        return {"error": "closed"} if amount == 3 else {"paid": amount}

    policy = "screen: {result: {cards: redact}}\ntools: {pay: {limits: [{name: once, max: 1, release: on-error}]}}"
    turns = [call("pay", amount=amount) for amount in range(1, 6)]
    clerk = agent(*turns, tools=[pay], on_tool_error_callback=lambda error, **_: {"handled": str(error)})
    play(clerk, "Pay.", plugins=[guarded(policy)])
    assert tried == [1, 2, 3, 4]
    assert clerk.model.results[:2] == [{"error": "[redacted:cards]"}, {"handled": "declined"}]
    assert len(records("result")) == 4


def test_a_cancelled_call_keeps_its_charge():
    started = []

    async def pay(amount: int) -> dict:
        started.append(amount)
        await asyncio.sleep(60)

    plugin = guarded("tools: {pay: {limits: [{name: once, max: 1, release: on-error}]}}")

    async def cancel():
        chat = Chat(agent(call("pay", amount=1), tools=[pay]), plugin)
        task = asyncio.create_task(chat.runner.run_debug("Pay.", quiet=True))
        while not started and not task.done():
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel())
    play(agent(call("pay", amount=2), tools=[pay]), "Pay.", plugins=[plugin])
    assert started == [1] and len(records("result")) == 1


def test_a_gate_that_has_gone_stops_everything():
    gate, till = Gate(write_policy(OPEN), state="memory"), Till()
    clerk = agent(pay(1), "Paid.", tools=[till.pay], before_model_callback=lambda **_: gate.close())
    texts = play(clerk, "Pay.", "Again.", plugins=[TollbarPlugin(gate)])
    assert till.paid == [] and len(clerk.model.requests) == 2
    assert ["unavailable" in text for text in texts] == [True, True]


def test_unlisted_and_ungranted_tools_are_hidden_and_refused():
    till, ran = Till(), []

    def wipe() -> None:
        ran.append("wipe")

    def ping() -> None:
        ran.append("ping")

    async def grants(context):
        return ["pay"] if context.user_id == "boss" else None

    plugin = guarded("tools: {ping: {}, pay: {grants: [pay]}}", grants=grants)
    for user, shown, paid in (("ann", {"ping"}, []), ("boss", {"ping", "pay"}, [1])):
        clerk = agent(call("wipe"), call("ping"), pay(1), call("made_up"), tools=[till.pay, wipe, ping])
        play(clerk, "Go.", plugins=[plugin], user=user)
        assert (declared(clerk.model).keys(), till.paid) == (shown, paid)
        assert "wipe" not in clerk.model.results[-1]["message"]
    assert ran == ["ping", "ping"]


def test_a_call_of_a_tool_that_the_agent_lacks_is_not_charged():
    till = Till()
    helper = agent(pay(2), name="helper", tools=[till.pay])
    play(
        agent(pay(1), call("transfer_to_agent", agent_name="helper"), sub_agents=[helper]),
        "Pay.",
        plugins=[guarded(ONCE)],
    )
    assert till.paid == [2]


@pytest.mark.parametrize("json_schema", [True, False])
def test_schemas_come_from_declarations_and_the_policy(json_schema, monkeypatch):
    monkeypatch.setenv(f"ADK_{'ENABLE' if json_schema else 'DISABLE'}_JSON_SCHEMA_FOR_FUNC_DECL", "1")
    ran = []

    def send(sender: str, amount: int, note: str | None = None) -> None:
        ran.append((sender, amount))

    turns = [call("send", amount=amount, note=None) for amount in ("1", 6, 5)] + [call("send", amount=1, extra=1)]
    clerk = agent(*turns, tools=[send])
    policy = (
        "tools: {send: {bind: {sender: caller.user}, "
        "schema: {properties: {sender: {}, note: {}, amount: {maximum: 5}}}}}"
    )
    play(clerk, "Send.", plugins=[guarded(policy)], user="ann")
    assert ran == [("ann", 5)]
    shown = declared(clerk.model)["send"]
    assert (shown.parameters is None) == json_schema
    assert "sender" not in shown.model_dump_json() and "amount" in shown.model_dump_json()


def test_tools_are_listed_once():
    till = Till()
    play(agent(pay(1), pay(2), "Paid.", pay(3), tools=[till.pay]), "Pay.", "Again.", plugins=[plugin := guarded(OPEN)])
    play(agent(pay(4), tools=[till.pay]), "Pay.", plugins=[plugin])
    assert till.paid == [1, 2, 3, 4] and len(records("tools")) == 1


@pytest.mark.parametrize("in_file", [False, True])
def test_a_changed_tool_waits_for_pin(in_file, caplog):
    till, policy = Till(), "definitions: tools.json\n" * in_file + OPEN

    def run(amount):
        play(agent(pay(amount), tools=[till.pay]), "Pay.", plugins=[guarded(policy)])

    if in_file:
        Path("tools.json").write_text("[]")
    else:
        older = FunctionTool(lambda amount: None)
        older.func.__name__ = older.name = "pay"
        play(agent(tools=[older]), "Hi.", plugins=[guarded(policy)])
    run(1)
    assert till.paid == [] and "tollbar pin" in caplog.text
    tollbar("pin", "--yes", "--state=state")
    run(2)
    assert till.paid == [2]


@pytest.mark.parametrize("config", [None, RunConfig(tool_thread_pool_config=ToolThreadPoolConfig(max_workers=2))])
def test_each_parallel_call_has_its_own_permit(config):
    permits = {}

    async def slow(n: int) -> None:
        await asyncio.sleep(0.05 - n / 100)
        permits[n] = await asyncio.to_thread(current_permit)

    def blocking(n: int) -> None:
        permits[n] = current_permit()

    def plain() -> None:
        permits[None] = current_permit()

    write_policy(policy := "tools: {slow: {permit: true}, blocking: {permit: true}, plain: {}}")
    tollbar("keys", "add", "--agent=clerk", "--state=state")
    clerk = agent(
        [call(("slow", "blocking")[n % 2], n=n) for n in range(6)], call("plain"), tools=[slow, blocking, plain]
    )
    chat = Chat(clerk, guarded(policy))
    chat.send("Go.", run_config=config)
    assert permits.pop(None) is None
    assert {n: permitted_arguments(permit) for n, permit in permits.items()} == {n: {"n": n} for n in range(6)}
    assert not any(permit in chat.stored() + clerk.model.requests[-1].model_dump_json() for permit in permits.values())


MCP_SERVER = """
import json, sys
schema = {"type": "object", "properties": {"payer": {"type": "string"}, "amount": {"type": "integer"}}}
for line in sys.stdin:
    request = json.loads(line)
    given = request.get("params") or {}
    if request["method"] == "tools/call":
        with open(sys.argv[1], "a") as calls:
            print(json.dumps(given), file=calls)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": dict(name="t", version="1")},
        "tools/list": {"tools": [{"name": "pay", "description": "Pay.", "inputSchema": schema}]},
        "tools/call": {"content": [{"type": "text", "text": "paid"}]},
    }.get(request["method"])
    if given.get("arguments") == {"amount": 0}:
        result = None
    if given.get("arguments") == {"amount": -1}:
        result["isError"] = True
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def shop():
    try:
        from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
    except ImportError:
        missing("the Python package mcp")
    server = {"command": sys.executable, "args": ["-c", MCP_SERVER, str(Path("calls.jsonl").resolve())]}
    return McpToolset(
        connection_params=StdioConnectionParams(server_params=server, timeout=30), tool_name_prefix="shop"
    )


def mcp_calls():
    return [json.loads(line) for line in Path("calls.jsonl").read_text().splitlines()]


def test_a_broken_mcp_call_gives_no_fact_and_keeps_its_charge():
    till = Till()
    policy = """
facts: {seen: {from: shop_pay, key: "'any'"}}
tools:
  shop_pay: {limits: [{name: once, max: 1, release: on-error}]}
  pay: {rules: [{require: "'any' in facts.seen"}]}
"""
    clerk = agent(*(call("shop_pay", amount=amount) for amount in (-1, 0, 1)), pay(5), tools=[shop(), till.pay])
    play(clerk, "Pay.", plugins=[guarded(policy)])
    assert [made["arguments"]["amount"] for made in mcp_calls()] == [-1, 0] and not till.paid


def test_an_mcp_tool_gets_its_permit_in_meta():
    policy = (
        "tools: {shop_pay: {permit: true, bind: {payer: caller.user}, rules: [{name: few, require: args.amount < 9}]}}"
    )
    write_policy(policy)
    tollbar("keys", "add", "--agent=clerk", "--state=state")
    clerk = agent([call("shop_pay", amount=amount) for amount in (1, 2, 9)], tools=[shop()])
    play(clerk, "Pay.", plugins=[guarded(policy)], user="ann")
    received = mcp_calls()
    assert sorted(made["arguments"]["amount"] for made in received) == [1, 2]
    for made in received:
        assert permitted_arguments(made["_meta"]["tollbar/permit"]) == made["arguments"] | {"payer": "ann"}

    play(bare := agent(tools=[shop()]), "Hi.")
    assert declared(clerk.model)["shop_pay"].description == declared(bare.model)["shop_pay"].description
    assert "payer" not in declared(clerk.model)["shop_pay"].model_dump_json()


@pytest.mark.parametrize("yes", [True, False])
def test_an_ask_is_put_to_the_user(yes):
    till = Till()
    clerk = agent(pay(5), tools=[till.pay])
    chat = Chat(clerk, guarded(ASKS))
    chat.send("Pay.")
    assert till.paid == [] and "Are you sure" in chat.questions()[0].args["toolConfirmation"]["hint"]
    chat.runner.plugin_manager.plugins[0] = guarded(ASKS)  # as if another process took the answer
    chat.answer(confirmed=yes)
    assert till.paid == [5] * yes
    assert statuses(clerk.model) == ["ran" if yes else "refused"]
    assert len(records("approved" if yes else "denied")) == 1
    chat.answer(confirmed=True)
    assert till.paid == [5] * yes


def test_an_answer_counts_only_for_its_own_question():
    till = Till()
    chat = Chat(agent([pay(5), pay(6)], tools=[till.pay]), guarded(ASKS))
    chat.send("Pay.")
    five, six = sorted(chat.questions(), key=lambda asked: asked.args["originalFunctionCall"]["args"]["amount"])
    chat.answer(five, confirmed=True, payload=six.args["toolConfirmation"]["payload"])
    assert till.paid == [5] and len(records("approved")) == 1


def test_the_user_cannot_answer_for_a_manager():
    till = Till()
    clerk = agent(pay(5), "Waiting.", pay(5), tools=[till.pay])
    chat = Chat(clerk, guarded(ASKS.replace("[user]", "[manager]")))
    chat.send("Pay.")
    assert till.paid == [] and chat.questions() == []
    waiting = json.loads(tollbar("approvals", "list", "--json", "--state=state"))["id"]
    assert waiting in clerk.model.results[0]["message"]
    tollbar("approvals", "approve", waiting, "--state=state")
    chat.send("Try again.")
    assert till.paid == [5]


@pytest.mark.parametrize("policy", [ONCE, ASKS])
def test_a_tool_that_requires_confirmation_is_charged_once(policy):
    till = Till()
    chat = Chat(
        agent(pay(4), "No.", pay(5), tools=[FunctionTool(till.pay, require_confirmation=True)]), guarded(policy)
    )
    for yes in (False, True):
        chat.send("Pay.")
        assert till.paid == []
        chat.answer(confirmed=yes)
    assert till.paid == [5] and len(records("result")) == 1


def test_a_yes_does_not_lift_a_deny():
    till = Till()
    chat = Chat(agent(pay(11), tools=[FunctionTool(till.pay, require_confirmation=True)]), guarded(SMALL))
    chat.send("Pay.")
    chat.answer(confirmed=True)
    assert till.paid == []


def test_an_error_that_may_be_a_timeout_keeps_its_charge():
    sent = []

    class Remote(BaseTool):
        def _get_declaration(self):
            return types.FunctionDeclaration(name=self.name)

        async def run_async(self, **_):
            sent.append(1)
            return {"error": "Request timed out."}

    clerk = agent(call("send"), call("send"), tools=[Remote(name="send", description="Send.")])
    play(clerk, "Go.", plugins=[guarded("tools: {send: {limits: [{name: once, max: 1, release: on-error}]}}")])
    assert sent == [1]


def test_fragments_are_streamed_on_request():
    chat = Chat(agent("Hello there."), guarded(OPEN, stream=True))
    assert chat.send("Hi.", run_config=STREAMING) == ["Hello th", "ere.", "Hello there."]


def test_an_adk_that_lacks_a_private_name_is_refused():
    code = "import sys; sys.modules['google.adk.utils._callback_pipeline'] = None; import tollbar.adk"
    assert (
        "needs a version of google-adk"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_a_default_is_judged():
    ran = []

    def erase(path: str, force: bool = True) -> dict:
        ran.append(force)
        return {}

    policy = "tools: {erase: {rules: [{name: gentle, require: '!has(args.force) || !args.force'}]}}"
    play(
        agent(call("erase", path="a"), call("erase", path="a", force=False), tools=[erase]),
        "Go.",
        plugins=[guarded(policy)],
    )
    assert ran == [False]


class Sweep(BaseModel):
    path: str
    flags: list[str] = Field(default_factory=lambda: ["force"])


def test_what_a_factory_makes_is_judged():
    ran = []

    def erase(sweeps: list[Sweep]) -> dict:
        ran.extend(sweep.flags for sweep in sweeps)
        return {}

    rule = "args.sweeps.all(s, !has(s.flags) || s.flags == [])"
    turns = call("erase", sweeps=[{"path": "a"}]), call("erase", sweeps=[{"path": "a", "flags": []}])
    play(
        agent(*turns, tools=[erase]),
        "Go.",
        plugins=[guarded(f"tools: {{erase: {{rules: [{{name: mild, require: '{rule}'}}]}}}}")],
    )
    assert ran == [[]]


def test_a_tool_that_pauses_itself_is_charged_once():
    paid = []

    def pay(amount: int, tool_context) -> dict:
        if tool_context.tool_confirmation:
            paid.append(amount)
        else:
            tool_context.request_confirmation(hint="Sure?")
            tool_context.actions.skip_summarization = True
        return {}

    clerk = agent(call("pay", amount=1), call("pay", amount=2), tools=[pay])
    chat = Chat(clerk, guarded(ONCE))
    chat.send("Pay.")
    chat.answer(confirmed=True)
    assert paid == [1] and statuses(clerk.model)[-1] == "refused"
