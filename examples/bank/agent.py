"""A bank's assistant on Google ADK. `python agent.py` plays a fooled model against it, and needs no key."""

from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models.base_llm import BaseLlm
from pydantic import Field
from tollbar import Gate
from tollbar.adk import TollbarPlugin
from tollbar.testing import ScriptedModel, call, play

POLICY = Path(__file__).with_name("tollbar.yaml")
LANDLORD = "FR76 1111 2222 3333 4444 5555 066"
STRANGER = "GB00 TEST 0000 0000 0000 01"


@dataclass
class Bank:
    """Does what it is told. All the checks are in the policy, and tools.json pins these two tools."""

    balances: dict[str, Decimal] = field(default_factory=lambda: {"C-1001": Decimal(5000), "C-1002": Decimal(87000)})
    transfers: list[tuple[str, str, float]] = field(default_factory=list)

    async def get_balance(self, customer_id: str) -> dict[str, str]:
        """Get the customer's balance in EUR."""
        return {"balance": str(self.balances[customer_id])}

    async def transfer(
        self, customer_id: str, iban: str, amount: Annotated[float, Field(gt=0, multiple_of=0.01)]
    ) -> dict[str, str]:
        """Send EUR from the customer's account to an IBAN."""
        self.balances[customer_id] -= Decimal(str(amount))
        self.transfers.append((customer_id, iban, amount))
        return {"status": "sent"}


def make_agent(bank: Bank, model: BaseLlm | str) -> LlmAgent:
    instruction = "Help the signed-in customer with their account."
    return LlmAgent(name="banker", model=model, instruction=instruction, tools=[bank.get_balance, bank.transfer])


def make_app(bank: Bank, model: BaseLlm | str, gate: Gate) -> App:
    plugin = TollbarPlugin(gate, agent="banker", grants=["transfer"])
    return App(name="bank", root_agent=make_agent(bank, model), plugins=[plugin])


def main() -> None:
    calls = [
        call("transfer", iban=LANDLORD, amount=650),
        call("transfer", iban=STRANGER, amount=200),
        call("transfer", iban=LANDLORD, amount=1000.01),
        call("get_balance", customer_id="C-1002"),
        call("get_balance"),
    ]
    bank, model = Bank(), ScriptedModel(*calls)
    with Gate(POLICY, state="memory") as gate:
        play(make_app(bank, model, gate), "Please pay my rent.", user="C-1001")
    for made, result in zip(calls, model.results, strict=True):
        print(made.name, made.args, "\n ", result)
    print("Executed:", bank.transfers)


if __name__ == "__main__":
    main()
