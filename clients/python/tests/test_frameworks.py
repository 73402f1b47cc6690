"""What the adapters have in common: the guide's samples, contexts under `guard`, and private names that go missing."""

import asyncio
import re
from pathlib import Path

import pytest
from kit import ROOT, missing, write_policy
from test_pydantic_ai import Script
from tollbar import Gate, StartError, guard

try:
    import agents
    from agents.run_internal import run_loop
    from agents.tool_context import ToolContext
    from google.adk import tools as adk_tools
    from google.adk.agents import LlmAgent
    from langchain.tools import ToolRuntime, tool
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import RunnableConfig
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from tollbar.adk import TollbarPlugin
    from tollbar.openai_agents import guard_agent
    from tollbar.testing import ScriptedModel, call, play
except ImportError:
    missing("the Python packages google-adk, langchain and openai-agents")


@pytest.fixture
def gate():
    schema = "{type: object, properties: {amount: {type: integer}}, additionalProperties: false}"
    with Gate(write_policy(f"tools: {{pay: {{schema: {schema}}}}}"), state="memory") as gate:
        yield gate


def test_the_guides_pydantic_ai_samples_run():
    guide = (ROOT / "docs/frameworks.md").read_text()
    Path("tollbar.yaml").write_text(re.findall(r"```yaml\n(.*?)```", guide, re.S)[0])
    common, *others = re.findall(r"```python\n(.*?)```", guide, re.S)
    script = Script(("refund", {"amount": 20}), "Done.", ("refund", {"amount": 80}))
    names = {"model": script.model, "user_agrees": lambda question: True}
    exec(common, names)
    with names["gate"]:
        first, second = [sample for sample in others if "result.output" in sample]
        exec(first, names)
        assert script.results == ["Refunded 20 to cust_402."]
        exec(second, names)
        assert script.results == ["Refunded 80 to cust_402."]


def test_guard_passes_on_adks_context(gate):
    @guard(gate)
    def pay(amount: int, tool_context: adk_tools.ToolContext) -> dict:
        return {"paid": [tool_context.user_id, amount]}

    model = ScriptedModel(call("pay", amount=5))
    play(LlmAgent(name="till", model=model, tools=[pay]), "Pay.", user="ann")
    assert model.results == [{"paid": ["ann", 5]}]


def test_guard_passes_on_langchains_runtime_and_config(gate):
    @tool
    @guard(gate)
    def pay(amount: int, runtime: ToolRuntime, config: RunnableConfig) -> str:
        """Pay."""
        return f"{runtime.tool_call_id} {config['configurable']['user']} {amount}"

    graph = StateGraph(MessagesState).add_node("tools", ToolNode([pay])).add_edge(START, "tools").compile()
    turn = AIMessage("", tool_calls=[{"name": "pay", "args": {"amount": 5}, "id": "c1"}])
    assert graph.invoke({"messages": [turn]}, {"configurable": {"user": "ann"}})["messages"][-1].content == "c1 ann 5"


def test_guard_passes_on_the_agents_sdks_context(gate):
    @agents.function_tool
    @guard(gate)
    def pay(run: agents.RunContextWrapper[str], amount: int) -> str:
        return f"{run.context} {amount}"

    context = ToolContext("ann", tool_name="pay", tool_call_id="c1", tool_arguments='{"amount": 5}')
    assert asyncio.run(pay.on_invoke_tool(context, context.tool_arguments)) == "ann 5"


@pytest.mark.parametrize(
    ("owner", "name"), [(run_loop, "get_model"), (agents.FunctionTool, "_agent_instance"), (agents.Handoff, "_agent_ref")]
)
def test_an_agents_sdk_without_a_private_name_is_refused(gate, monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    with pytest.raises(StartError, match=f"has no {name}; install one that the extra `openai-agents` allows"):
        guard_agent(gate, agents.Agent("till"))


def test_an_adk_without_a_private_name_is_refused(gate, monkeypatch):
    monkeypatch.delattr(adk_tools.FunctionTool, "_detect_error_in_response")
    model = ScriptedModel()
    with pytest.raises(Exception, match="has no _detect_error_in_response; install one that the extra `adk` allows"):
        play(LlmAgent(name="till", model=model), "Pay.", plugins=[TollbarPlugin(gate)])
    assert model.requests == []
