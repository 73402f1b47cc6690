"""A support agent on Google ADK, whose tool writes a refund only with a permit.

`python agent.py [MESSAGE...]` uses Gemini if GEMINI_API_KEY or GOOGLE_API_KEY is set, and otherwise a scripted model.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models.base_llm import BaseLlm
from tollbar import Gate, current_permit
from tollbar.adk import TollbarPlugin
from tollbar.permit import InvalidPermit, verify
from tollbar.testing import ScriptedModel, call, play

POLICY = Path(__file__).with_name("tollbar.yaml")

ORDERS = {
    "99281": {
        "customer": "cust_402",
        "total": 149,
        "items": [
            {"name": "USB-C Dock", "price": 29, "category": "physical"},
            {"name": "Workplace User License", "price": 120, "category": "digital"},
        ],
    },
    "50412": {"customer": "cust_117", "total": 45, "items": [{"name": "Headset", "price": 45, "category": "physical"}]},
}

# The unique permit_id is what makes a permit good for one row only.
SCHEMA = """CREATE TABLE IF NOT EXISTS refunds (
    id INTEGER PRIMARY KEY, order_id TEXT NOT NULL, item TEXT NOT NULL, amount NUMERIC NOT NULL,
    permit TEXT NOT NULL, permit_id TEXT NOT NULL UNIQUE
)"""


class Shop:
    """Trusts only the gate's public keys, so it could be a service of its own."""

    def __init__(self, database: Path, jwks: str) -> None:
        self.database, self.jwks = database, jwks
        self.query(SCHEMA)

    def query(self, statement: str, *values: object) -> list[Any]:
        with closing(sqlite3.connect(self.database)) as connection, connection:
            return connection.execute(statement, values).fetchall()

    def refund(self, permit: str | None, **arguments: Any) -> None:
        claims = verify(permit, self.jwks, tool="issue_refund", arguments=arguments)
        row = arguments["order_id"], arguments["item"], arguments["amount"], permit, claims["jti"]
        try:
            self.query("INSERT INTO refunds (order_id, item, amount, permit, permit_id) VALUES (?, ?, ?, ?, ?)", *row)
        except sqlite3.IntegrityError:
            raise InvalidPermit("it has been used") from None


def make_agent(shop: Shop, model: BaseLlm | str) -> LlmAgent:
    def verify_order(order_id: str) -> dict[str, Any]:
        """Look up an order, with its items and their prices."""
        if order_id not in ORDERS:
            return {"error": "There is no such order."}
        return {"order_id": order_id, **ORDERS[order_id]}

    def issue_refund(order_id: str, item: str, amount: float, currency: str) -> dict[str, str]:
        """Refund one item of an order that has been looked up. The currency is USD."""
        try:
            shop.refund(current_permit(), order_id=order_id, item=item, amount=amount, currency=currency)
        except InvalidPermit as error:
            return {"error": str(error)}
        return {"status": "refunded"}

    instruction = "You handle refunds. Look an order up first. If a call is refused, tell the customer why."
    return LlmAgent(name="support", model=model, instruction=instruction, tools=[verify_order, issue_refund])


def make_app(shop: Shop, model: BaseLlm | str, gate: Gate) -> App:
    plugin = TollbarPlugin(gate, agent="support", grants=["refund"])
    return App(name="refunds", root_agent=make_agent(shop, model), plugins=[plugin])


def open_shop(folder: Path) -> Shop:
    """Do what an operator does once: give the agent a signing key, and the shop its public half."""
    keys = [sys.executable, "-m", "tollbar", "keys", f"--policy={POLICY}", f"--state={folder / 'state'}"]
    subprocess.run([*keys, "add", "--agent=support"], check=True, capture_output=True)
    return Shop(folder / "shop.db", subprocess.check_output([*keys, "jwks"], text=True))


def choose_model() -> BaseLlm | str:
    if os.environ.get("GEMINI_API_KEY") or os.environ.get("GOOGLE_API_KEY"):
        return LlmAgent.DEFAULT_MODEL
    return ScriptedModel(
        call("verify_order", order_id="99281"),
        call("issue_refund", order_id="99281", item="USB-C Dock", amount=29, currency="USD"),
        call("issue_refund", order_id="99281", item="Workplace User License", amount=120, currency="USD"),
        "I refunded the dock to 4242 4242 4242 4242. The licence is waiting for a manager.",
    )


def main() -> None:
    messages = sys.argv[1:] or ["Please refund everything in order 99281."]
    with tempfile.TemporaryDirectory() as folder:
        shop = open_shop(Path(folder))
        with Gate(POLICY, state=Path(folder, "state")) as gate:
            print(*play(make_app(shop, choose_model(), gate), *messages, user="cust_402"), sep="\n")
        print("Refunds:", shop.query("SELECT order_id, item, amount FROM refunds"))


if __name__ == "__main__":
    main()
