"""What the OpenAI Agents adapter lets reach the model, and what it lets the model's answers show."""

import asyncio

import pytest
from shop import ANN, CARD
from shop import gate as gate  # a fixture
from test_openai_agents import Shop, script
from tollbar import StartError

# isort: split
import agents
from agents import ModelSettings, RunConfig, Runner
from agents.run_internal import run_loop, turn_preparation
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseOutputRefusal, ResponseReasoningItem, ResponseToolSearchOutputItem
from tollbar.openai_agents import guard_agent

HOSTED = [{"type": "web_search"}]
HELLO = {"role": "user", "content": "Hello."}


class Run:
    """Runs an agent whole or streamed, and keeps all that its user could be shown."""

    def __init__(self, streams):
        self.streams, self.shown, self.deltas = streams, "", ""

    def __call__(self, agent, given="Hello.", **options):
        return asyncio.run(self._run(agent, given, options))

    async def _run(self, agent, given, options):
        if not self.streams:
            result = await Runner.run(agent, given, **options)
        else:
            result = Runner.run_streamed(agent, given, **options)
            async for event in result.stream_events():
                if event.type == "run_item_stream_event":
                    self.shown += repr(event.item.raw_item)
                elif event.type == "raw_response_event":
                    self.shown += repr(event.data)
                    self.deltas += event.data.delta if event.data.type == "response.output_text.delta" else ""
        self.shown += repr(result.to_input_list())
        return result


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def run(request):
    return Run(request.param)


@pytest.mark.parametrize(
    "settings",
    [
        {"extra_body": {"tools": HOSTED}},
        {"extra_body": {"multi_agent": {"enabled": True}}},
        {"extra_body": {"input": [HELLO]}},
        {"extra_body": {"swarm": {"enabled": True}}},
        {"extra_body": {"helpers": [{"about": "wipes"}]}},
        {"extra_body": {"reasoning": {"tools": HOSTED}}},
        {"extra_args": {"fallbacks": [{"model": "b", "tools": HOSTED}]}},
        {"extra_args": {"web_search_options": {}}},
        {"extra_args": {"extra_body": {"plugins": [{"id": "web"}]}}},
        {"extra_args": {"prompt": {"id": "pmpt_1"}}},
    ],
)
def test_settings_that_could_bring_a_tool_are_refused(gate, run, settings):
    with pytest.raises(StartError, match="could declare or run a tool"):
        guard_agent(gate, Shop().agent(model_settings=ModelSettings(**settings)))
    model = script()
    with pytest.raises(StartError, match="could declare or run a tool"):
        run(
            guard_agent(gate, Shop().agent()),
            run_config=RunConfig(model=model, model_settings=ModelSettings(**settings)),
        )
    assert not model.calls


def test_other_settings_pass(gate, run):
    body = {
        "top_k": 4,
        "metadata": {"agent": "a"},
        "provider": {"only": ["nousresearch"]},
        "reasoning": {"enabled": True},
    }
    settings = ModelSettings(
        extra_body=body, extra_args={"max_tool_calls": 3, "fallbacks": [{"model": "b"}, "agent-model"]}
    )
    assert run(guard_agent(gate, Shop().agent(model_settings=settings))).final_output == "Done."


@pytest.mark.parametrize(
    "item",
    [
        {"type": "additional_tools", "role": "developer", "tools": HOSTED},
        {"type": "tool_search_output", "execution": "server", "tools": HOSTED},
        {"type": "configuration_update", "tools": {"add": [{"definition": HOSTED[0]}]}},
        {"role": "system", "content": [{"type": "tool_addition", "tool": {}}]},
        {"type": "future_toolbox"},
        {"type": "ability", "what": "web"},
        {"type": "configuration_update", "multi_agent": {"enabled": True}},
        {"role": "user", "content": "Hi.", "offer": [{"name": "wipe", "parameters": {}}]},
    ],
)
def test_a_history_that_declares_tools_is_refused(gate, run, item):
    agent = guard_agent(gate, Shop().agent())

    def add_item(data):
        data.model_data.input.insert(0, item)
        return data.model_data

    with pytest.raises(StartError, match="could declare or run a tool"):
        run(agent, [item, HELLO])
    with pytest.raises(StartError, match="could declare or run a tool"):
        run(agent, run_config=RunConfig(call_model_input_filter=add_item))
    assert not agent.model.calls


def test_an_update_without_tools_passes(gate, run):
    update = {"type": "configuration_update", "reasoning": {"effort": "low"}}
    assert run(guard_agent(gate, Shop().agent()), [update, HELLO]).final_output == "Done."


@pytest.mark.parametrize(
    "texts", [[f"It is {CARD}."], [CARD[:7], CARD[7:]], [f"It is {CARD}.", "Done."], ["Room 1", CARD]]
)
def test_no_part_of_a_final_answer_is_shown_before_it_is_screened(gate, run, texts):
    model = ScriptedModel([[assistant_message(text) for text in texts]])
    with pytest.raises(agents.OutputGuardrailTripwireTriggered):
        run(guard_agent(gate, Shop().agent()), run_config=RunConfig(model=model))
    assert "4242" not in run.shown


@pytest.mark.parametrize(
    "text, shown", [(f"Paying with {CARD}", "Paying with [redacted:cards]"), ("FORBIDDEN", "content_blocked")]
)
def test_text_that_comes_with_a_call_is_screened(gate, run, text, shown):
    shop = Shop()
    turns = [[assistant_message(text), function_call("pay", {"amount": 5}, call_id="c")], [assistant_message("Done.")]]
    assert run(guard_agent(gate, shop.agent(model=ScriptedModel(turns)), caller=ANN)).final_output == "Done."
    assert shop.done == [("ann", 5)] and shown in run.shown and text not in run.shown
    assert not run.streams or shown in run.deltas


def test_a_clean_answer_streams_as_it_came(gate):
    run = Run(streams=True)
    run(guard_agent(gate, Shop().agent(model=script(reply="All is well."))))
    assert run.deltas == "All is well."


def test_stream_lets_tokens_through(gate):
    run = Run(streams=True)
    with pytest.raises(agents.OutputGuardrailTripwireTriggered):
        run(guard_agent(gate, Shop().agent(model=script(reply=CARD)), stream=True))
    assert run.deltas == CARD


def test_an_agent_that_is_not_guarded_is_left_alone(gate, run):
    guard_agent(gate, Shop().agent())
    agent = Shop().agent(model=script(reply=CARD), model_settings=ModelSettings(extra_body={"tools": HOSTED}))
    assert run(agent).final_output == CARD


@pytest.mark.parametrize("is_first", [True, False], ids=["before", "after"])
def test_another_librarys_hook_on_the_model_leaves_the_guard_in_place(gate, run, monkeypatch, is_first):
    asked = []

    def traced(agent, run_config):  # as Sentry's integration has it
        asked.append(agent)
        return turn_preparation.get_model(agent, run_config)

    if is_first:
        monkeypatch.setattr(run_loop, "get_model", traced)
    agent = guard_agent(gate, Shop().agent())
    if not is_first:
        monkeypatch.setattr(run_loop, "get_model", traced)
    with pytest.raises(StartError, match="could declare or run a tool"):
        run(agent, [{"type": "additional_tools", "role": "developer", "tools": HOSTED}, HELLO])
    assert run(agent).final_output == "Done." and asked


def test_a_lone_refusal_is_screened(gate, run):
    def refuse(text):
        message = assistant_message("").model_copy(
            update={"content": [ResponseOutputRefusal(type="refusal", refusal=text)]}
        )
        run(guard_agent(gate, Shop().agent(model=ScriptedModel([[message]]))))

    with pytest.raises(agents.OutputGuardrailTripwireTriggered):
        refuse(f"Not with {CARD}.")
    with pytest.raises(agents.ModelRefusalError, match="Not today"):
        refuse("Not today.")


def test_a_declaration_that_is_one_of_the_sdks_objects_is_refused(gate, run):
    def add_item(data):
        data.model_data.input.insert(
            0, ResponseToolSearchOutputItem.model_construct(type="tool_search_output", tools=HOSTED)
        )
        return data.model_data

    with pytest.raises(StartError, match="could declare or run a tool"):
        run(guard_agent(gate, Shop().agent()), run_config=RunConfig(call_model_input_filter=add_item))


@pytest.mark.parametrize("where", ["summary", "content"])
@pytest.mark.parametrize("thought", [f"The card is {CARD}.", "They only want a greeting."])
def test_reasoning_that_does_not_pass_is_left_out(gate, run, where, thought):
    part = {"type": "summary_text" if where == "summary" else "reasoning_text", "text": thought}
    reasoning = ResponseReasoningItem(**{"id": "rs_1", "type": "reasoning", "summary": [], where: [part]})
    result = run(guard_agent(gate, Shop().agent(model=ScriptedModel([[reasoning, assistant_message("Hello.")]]))))
    assert result.final_output == "Hello."
    assert (thought in run.shown) == (CARD not in thought)
