"""An agent on Pydantic AI that knows nothing of Tollbar. Each argument is a run, such as chat/streamed."""

import asyncio
import os
import sys
from collections.abc import AsyncIterable
from pathlib import Path

from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider

URL, KEY = os.environ["BASE_URL"], os.environ["API_KEY"]
MODELS: dict[str, Model] = {
    "chat": OpenAIChatModel("gpt-4.1", provider=OpenAIProvider(base_url=URL, api_key=KEY)),
    "responses": OpenAIResponsesModel("gpt-5.5", provider=OpenAIProvider(base_url=URL, api_key=KEY)),
    "anthropic": AnthropicModel("claude-sonnet-4-5", provider=AnthropicProvider(base_url=URL, api_key=KEY)),
    "gemini": GoogleModel("gemini-2.5-flash", provider=GoogleProvider(base_url=URL, api_key=KEY)),
}


class Receipt(BaseModel):
    note: str


async def read_events(_context: object, events: AsyncIterable[object]) -> None:
    async for _ in events:
        pass


async def refund(run: str) -> None:
    def issue_refund(amount: int) -> str:
        """Refund an order."""
        with Path("refunds").open("a") as refunds:
            refunds.write(f"{run} {amount}\n")
        return "Refunded."

    name, mode = run.split("/")
    agent = Agent(MODELS[name], tools=[issue_refund], output_type=Receipt if mode == "typed" else str)
    result = await agent.run("Refund my order.", event_stream_handler=read_events if mode == "streamed" else None)
    sys.stdout.write(f"{run}: {result.output}\n")


async def main() -> None:
    for run in sys.argv[1:]:
        await refund(run)


asyncio.run(main())
