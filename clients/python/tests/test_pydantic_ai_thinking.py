"""A model's thinking in Pydantic AI."""

import pytest
from shop import ANN, CARD
from shop import gate as gate  # a fixture
from test_pydantic_ai import streamed, whole

# isort: split
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart
from pydantic_ai.models.function import DeltaThinkingPart, FunctionModel
from tollbar.pydantic_ai import TollbarCapability

MASKED = "[redacted:cards]"


def thought(gate, run, part):
    """Return what is left of a part after a run."""

    async def stream(messages, info):
        yield {0: DeltaThinkingPart(content=part.content[:8])}
        yield {0: DeltaThinkingPart(content=part.content[8:], signature=part.signature)}
        yield "Done."

    model = FunctionModel(lambda messages, info: ModelResponse([part, TextPart("Done.")]), stream_function=stream)
    output, messages = run(Agent(model, capabilities=[TollbarCapability(gate, caller=ANN)]), "Think.")
    assert output == "Done."
    return messages[-1].parts[0]


@pytest.mark.parametrize("run", [whole, streamed])
def test_thinking_is_screened_unless_a_signature_covers_it(gate, run):
    assert thought(gate, run, ThinkingPart("Let me think.")).content == "Let me think."
    assert thought(gate, run, ThinkingPart(CARD)).content == MASKED
    assert thought(gate, run, ThinkingPart(CARD, signature="s", provider_name="anthropic")).content == CARD


def test_a_summary_and_raw_reasoning_are_screened_beside_encrypted_content(gate):
    part = ThinkingPart(CARD, id="rs_1", signature="e", provider_name="azure", provider_details={"raw_content": [CARD]})
    left = thought(gate, whole, part)
    assert (left.content, left.signature, left.provider_details) == (MASKED, "e", {"raw_content": [MASKED]})
