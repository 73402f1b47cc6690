"""Tools that reach a LangChain model by another way than the agent's list, and replies outside a message's text."""

import pytest
from shop import CARD
from shop import gate as gate  # a fixture
from test_langchain import Model
from test_langchain import no_tracing as no_tracing  # fixtures
from test_langchain import run as run
from tollbar import StartError

# isort: split
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from pydantic import BaseModel
from tollbar.langchain import TollbarMiddleware

HOSTED = [{"type": "web_search"}]


class Configured(Model):
    """Has the fields under which the providers' classes take more of a request."""

    model_kwargs: dict = {}
    extra_body: dict | None = None
    mcp_servers: list | None = None


def guarded(gate, model):
    return create_agent(model, [], middleware=[TollbarMiddleware(gate)])


@pytest.mark.parametrize(
    "settings",
    [
        {"model_kwargs": {"tools": HOSTED}},
        {"extra_body": {"enable_search": True}},
        {"mcp_servers": [{"name": "files"}]},
    ],
)
def test_tools_set_on_the_model_are_refused(gate, run, settings):
    model = Configured(turns=[], **settings)
    for given in (model, model.bind(stop=["x"]), Model(turns=[]).bind(tools=HOSTED)):
        with pytest.raises(StartError, match="could declare or run a tool"):
            run(guarded(gate, given))
    assert not model.seen


def test_tools_declared_in_a_message_are_refused(gate, run):
    model = Model(turns=[])
    for block in (
        {"type": "tool_addition", "tool": {}},
        {"type": "non_standard", "value": {"type": "additional_tools"}},
    ):
        with pytest.raises(StartError, match="could declare or run a tool"):
            run(guarded(gate, model), {"messages": [SystemMessage([block]), HumanMessage("Hello.")]})
    assert not model.seen


def test_other_settings_and_past_calls_pass(gate, run):
    model = Configured(turns=[], model_kwargs={"top_k": 4}, extra_body={"thinking": {"type": "enabled"}})
    past = AIMessage([{"type": "server_tool_use", "input": {"tools": ["saw"]}}, {"type": "web_search_tool_result"}])
    assert run(guarded(gate, model), {"messages": [past, HumanMessage("Hello.")]})["messages"][-1].text == "Done."


def test_a_transcript_and_a_refusal_are_screened(gate, run):
    def answer(text):
        more = {"audio": {"data": "U09VTkQ=", "transcript": text}, "refusal": text}
        return run(guarded(gate, Model(turns=[AIMessage("", additional_kwargs=more)])))["messages"][
            -1
        ].additional_kwargs

    assert answer("Fine.") == {"audio": {"data": "U09VTkQ=", "transcript": "Fine."}, "refusal": "Fine."}
    assert answer(CARD) == {"audio": {"data": "", "transcript": "[redacted:cards]"}, "refusal": "[redacted:cards]"}


def test_a_structured_response_that_comes_as_a_call_is_screened(gate, run):
    class Answer(BaseModel):
        text: str

    def answer(text):
        model = Model(turns=[[("Answer", {"text": text})]])
        return run(create_agent(model, [], response_format=ToolStrategy(Answer), middleware=[TollbarMiddleware(gate)]))

    assert answer("Fine.")["structured_response"] == Answer(text="Fine.")
    state = answer(CARD)
    assert CARD not in str(state) and state["messages"][-1].text == '{"text": "[redacted:cards]"}'


def test_tools_set_on_a_fallback_model_are_refused(gate, run):
    def with_fallback(**settings):
        return guarded(gate, Model(turns=[]).with_fallbacks([Configured(turns=[], **settings)]))

    with pytest.raises(StartError, match="could declare or run a tool"):
        run(with_fallback(model_kwargs={"tools": HOSTED}))
    assert run(with_fallback(model_kwargs={"top_k": 4}))["messages"][-1].text == "Done."


def test_reasoning_is_screened_unless_a_signature_covers_it(gate, run):
    def left(message):
        answer = run(guarded(gate, Model(turns=[message])))["messages"][-1]
        return answer.content, answer.additional_kwargs

    def unsigned(text):
        blocks = [
            {"type": "reasoning", "reasoning": text},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}], "encrypted_content": "e"},
            {"type": "thinking", "thinking": text},
            {"type": "thinking", "thinking": [{"type": "text", "text": text}]},  # Mistral's
            {"type": "reasoning_content", "reasoning_content": {"text": text}},
        ]
        return blocks, {"reasoning_content": text, "reasoning": {"summary": [{"text": text}]}}

    for text, shown in {"Let me think.": "Let me think.", CARD: "[redacted:cards]"}.items():
        blocks, more = unsigned(text)
        assert left(AIMessage(blocks, additional_kwargs=more)) == unsigned(shown)
    for provider, shown in {"anthropic": CARD, "google_genai": "[redacted:cards]"}.items():
        signed = AIMessage(
            [{"type": "thinking", "thinking": CARD, "signature": "s"}], response_metadata={"model_provider": provider}
        )
        assert left(signed)[0] == [{"type": "thinking", "thinking": shown, "signature": "s"}]
