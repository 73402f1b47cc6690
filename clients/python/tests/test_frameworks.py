"""What the adapters have in common: the guide's samples, contexts under `guard`, and private names that go missing."""

import asyncio
import re
from pathlib import Path

import pytest
from kit import ROOT, missing, write_policy
from test_langchain import Model as LangChainModel
from test_openai_agents import results as openai_results
from test_openai_agents import script as openai_script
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


@pytest.fixture
def guide():
    """Give a function that runs the guide's sample with some text in it, after the guide's common setup."""
    page = (ROOT / "docs/frameworks.md").read_text()
    Path("tollbar.yaml").write_text(re.findall(r"```yaml\n(.*?)```", page, re.S)[0])
    common, *samples = re.findall(r"```python\n(.*?)```", page, re.S)
    names = {"user_agrees": lambda question: True}
    exec(common, names)

    def run(text, model):
        [sample] = [sample for sample in samples if text in sample]
        names["model"] = model
        exec(sample, names)
        return names

    with names["gate"]:
        yield run


def test_the_guides_pydantic_ai_samples_run(guide):
    script = Script(("refund", {"amount": 20}), "Done.", ("refund", {"amount": 80}))
    guide("TollbarCapability", script.model)
    assert script.results == ["Refunded 20 to cust_402."]
    guide("user_agrees", script.model)
    assert script.results == ["Refunded 80 to cust_402."]


def test_the_guides_langchain_sample_runs(guide):
    model = LangChainModel(turns=[[("refund", {"amount": 20}), ("refund", {"amount": 500})]])
    guide("TollbarMiddleware", model)
    assert model.results[0] == "Refunded 20 to cust_402."
    assert model.results[1] in (ROOT / "docs/frameworks.md").read_text()


def test_the_guides_langgraph_sample_runs(guide):
    model = LangChainModel(turns=[[("refund", {"amount": 20})]])
    guide("GuardedToolNode", model)
    assert model.results == ["Refunded 20 to cust_402."]


def test_the_guides_openai_agents_sample_runs(guide):
    names = guide("guard_agent", openai_script([("refund", {"amount": 20})]))
    assert openai_results(names["agent"]) == ["Refunded 20 to cust_402."]


def test_the_guides_adk_sample_runs(guide):
    model = ScriptedModel(call("refund", amount=20))
    play(guide("TollbarPlugin", model)["app"], "Refund me 20.", user="cust_402")
    assert model.results == [{"result": "Refunded 20 to cust_402."}]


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
    ("owner", "name"),
    [(run_loop, "get_model"), (agents.FunctionTool, "_agent_instance"), (agents.Handoff, "_agent_ref")],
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
