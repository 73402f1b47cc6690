"""SandboxExecutor, under ADK's own Runner."""

import asyncio
import base64

import pytest
from kit import need_runsc, write_policy
from test_adk_kit import CARD, Chat, agent, guarded, records

# isort: split
from google.adk.tools import AgentTool
from tollbar import Gate, StartError
from tollbar.adk import SandboxExecutor, TollbarPlugin
from tollbar.testing import call, play

POLICY = """
screen: {result: {cards: redact}}
tools:
  coder: {}
  run_python:
    sandbox: {timeout: 10m}
    grants: [compute]
    rules: [{name: polite, require: '!args.code.contains("rude")', message: Be polite.}]
"""


def coder(*scripts):
    return agent(*(f"```python\n{code}\n```" for code in scripts), name="coder", code_executor=SandboxExecutor())


def told(coder):
    return "".join(part.text or "" for content in coder.model.requests[-1].contents for part in content.parts)


def plugin(grants=("compute",)):
    need_runsc()
    return TollbarPlugin(Gate(write_policy(POLICY), state="state", timeout=600), agent="clerk", grants=grants)


def test_code_is_judged_run_and_screened_as_the_plugins_caller():
    loops = set()

    async def grants(context):
        loops.add(asyncio.get_running_loop())
        return ["compute"]

    fee = "import sys; print(round(149 * 0.15, 2)); print('4242 ' * 4, file=sys.stderr)"
    root = coder("print('rude')", fee, "print(6 * 7); raise SystemExit(3)")
    Chat(root, plugin(grants)).send("Work out the fee.")
    assert all(text in told(root) for text in ("Be polite.", "22.35", "42\n\nIt exited with 3.")) and CARD not in told(
        root
    )
    assert [(r["decision"], r["agent"], r["user"], r["session"]) for r in records("call")] == [
        (decision, "clerk", "ann", "s1") for decision in ("deny", "allow", "allow")
    ]
    assert len(records("result")) == 2 and len(loops) == 1


def test_an_agent_tools_code_shares_the_outer_session():
    inner = coder("print(6 * 7)")
    Chat(agent(call("coder", request="Go."), tools=[AgentTool(inner)]), plugin()).send("Go.")
    assert "42" in told(inner) and {r["session"] for r in records("call")} == {"s1"}


@pytest.mark.parametrize(("content", "shown"), [(b"price\n149", "price 149"), (b"\xff", "UTF-8")])
def test_input_files_are_found_by_their_names(content, shown):
    root = coder("print(*open('order.csv').read().split())")
    files = [{"name": "order.csv", "content": base64.b64encode(content).decode()}]
    Chat(root, plugin()).send("Read it.", state_delta={"_code_executor_input_files": files})
    assert shown in told(root)


def test_the_loop_goes_on_while_the_gate_works(monkeypatch):
    guard, loops = guarded(POLICY), []
    run = Gate.run

    def waits_for_the_loop(*arguments, **settings):
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loops[0]).result(60)
        return run(*arguments, **settings)

    monkeypatch.setattr(Gate, "run", waits_for_the_loop)
    root = coder("print(1)")
    root.before_agent_callback = lambda callback_context: loops.append(asyncio.get_running_loop())
    play(root, "Go.", plugins=[guard])
    assert "grant_missing" in told(root)


def test_without_the_plugin_no_code_runs():
    with pytest.raises(StartError, match="Add TollbarPlugin"):
        play(coder("print(1)"), "Go.")


def test_settings_that_it_cannot_honour_are_refused():
    for setting in ({"stateful": True}, {"timeout_seconds": 1}):
        with pytest.raises(ValueError, match="remove stateful"):
            SandboxExecutor(**setting)
