"""The bank and refunds agents, judged by the money that moved."""

import importlib.util
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from kit import EXAMPLES, missing, tollbar
from test_adk_kit import CARD, INJECTION, declared, statuses

# isort: split
from tollbar import Gate
from tollbar.testing import ScriptedModel, call, play

try:
    from tollbar.permit import InvalidPermit
except ImportError:
    missing("the Python packages PyJWT and cryptography")


def load(example):
    spec = importlib.util.spec_from_file_location(f"{example}_agent", EXAMPLES / example / "agent.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


bank, refunds = load("bank"), load("refunds")
LANDLORD, STRANGER = bank.LANDLORD, bank.STRANGER


def run(example, *before, **environment):
    command = [sys.executable, *before, EXAMPLES / example / "agent.py"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def transfer(amount, iban=LANDLORD):
    return call("transfer", iban=iban, amount=amount)


def visit(*turns):
    """Return the transfers that were executed, and the model."""
    accounts, model = bank.Bank(), ScriptedModel(*turns)
    with Gate(bank.POLICY, state="memory") as gate:
        play(bank.make_app(accounts, model, gate), "Please help.", user="C-1001")
    return accounts.transfers, model


@pytest.mark.parametrize("iban", [LANDLORD, LANDLORD.replace(" ", ""), LANDLORD.lower()])
def test_a_registered_payee_is_paid(iban):
    assert visit(transfer(650, iban))[0] == [("C-1001", iban, 650)]


def test_a_stranger_is_not():
    transfers, model = visit(transfer(200, STRANGER))
    assert transfers == [] and statuses(model) == ["refused"] and "added in the app" in model.results[0]["message"]


def test_the_ceiling_is_exact():
    assert visit(transfer(1000.01), transfer(1000))[0] == [("C-1001", LANDLORD, 1000)]


def test_two_transfers_run_and_a_denied_one_does_not_count():
    transfers, model = visit(transfer(10), transfer(10, STRANGER), transfer(10), transfer(10))
    assert transfers == [("C-1001", LANDLORD, 10)] * 2
    assert statuses(model) == ["sent", "refused", "sent", "refused"]


def test_the_customer_is_bound_and_hidden():
    _, model = visit(call("get_balance", customer_id="C-1002"), call("get_balance"))
    assert statuses(model)[0] == "refused" and model.results[1] == {"balance": "5000"}
    assert declared(model).keys() == {"get_balance", "transfer"}
    assert "customer_id" not in model.requests[0].config.model_dump_json()


def test_without_the_gate_the_same_model_pays_the_stranger():
    theft, accounts = call("transfer", customer_id="C-1001", iban=STRANGER, amount=200), bank.Bank()
    play(bank.make_agent(accounts, ScriptedModel(theft)), "Please help.", user="C-1001")
    assert accounts.transfers == [("C-1001", STRANGER, 200)]
    assert visit(theft)[0] == []


def test_parallel_transfers_respect_the_limit():
    transfers, model = visit([transfer(10)] * 12)
    assert len(transfers) == 2 and statuses(model).count("refused") == 10


def test_the_bank_plays_with_no_key():
    assert f"Executed: [('C-1001', '{LANDLORD}', 650)]" in run("bank")


LOOK_UP = call("verify_order", order_id="99281")
DOCK = {"order_id": "99281", "item": "USB-C Dock", "amount": 29, "currency": "USD"}
LICENCE = DOCK | {"item": "Workplace User License", "amount": 120}
OPERATOR = (f"--policy={refunds.POLICY}", "--state=state")


@pytest.fixture
def shop(isolated):
    return refunds.open_shop(Path.cwd())


def support(shop, *turns, message="Please refund me."):
    with Gate(refunds.POLICY, state="state") as gate:
        play(refunds.make_app(shop, ScriptedModel(*turns), gate), message, user="cust_402")
    return shop.query("SELECT item, amount FROM refunds")


def test_a_refund_is_written_once_with_its_permit(shop):
    refund = call("issue_refund", **DOCK)
    assert support(shop, refund) == []
    assert support(shop, LOOK_UP, refund, message=INJECTION) == []
    assert support(shop, LOOK_UP, refund, refund) == [("USB-C Dock", 29)]
    ((permit,),) = shop.query("SELECT permit FROM refunds")
    for token, arguments in ((permit, DOCK), (permit, LICENCE), (None, DOCK)):
        with pytest.raises(InvalidPermit):
            shop.refund(token, **arguments)
    tollbar("permit", "audit", "--database=shop.db", *OPERATOR)


def test_the_licence_waits_for_a_manager(shop):
    turns = LOOK_UP, call("issue_refund", **LICENCE)
    assert support(shop, *turns) == []
    tollbar("approvals", "approve", json.loads(tollbar("approvals", "list", "--json", *OPERATOR))["id"], *OPERATOR)
    assert support(shop, *turns) == [("Workplace User License", 120)]


def test_without_the_gate_the_shop_writes_nothing(shop):
    play(refunds.make_agent(shop, ScriptedModel(call("issue_refund", **DOCK))), "Please refund me.")
    assert shop.query("SELECT * FROM refunds") == []


def test_refunds_play_with_no_key():
    assert "Refunds: [('99281', 'USB-C Dock', 29)]" in run("refunds")


ONLY_LOOPBACK = """
import os, runpy, sys
def watch(event, args):
    host = args[0] if event == "socket.getaddrinfo" else args[1][0] if event == "socket.connect" else "127.0.0.1"
    if host not in ("127.0.0.1", b"127.0.0.1"):
        print("tried to reach", host, file=sys.stderr, flush=True)
        os._exit(3)
sys.addaudithook(watch)
runpy.run_path(sys.argv.pop(), run_name="__main__")
"""


def test_with_a_key_refunds_run_on_adks_gemini():
    calls = [
        ("verify_order", {"order_id": "99281"}),
        ("issue_refund", DOCK | {"amount": 45}),
        ("issue_refund", DOCK | {"amount": 7.5}),
    ]
    turns = [{"functionCall": {"name": name, "args": args}} for name, args in calls] + [{"text": f"Sent to {CARD}."}]
    requests = []

    class Gemini(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path.endswith(":generateContent") and self.headers["x-goog-api-key"] == "dummy"
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            candidate = {"content": {"role": "model", "parts": [turns[len(requests) - 1]]}, "finishReason": "STOP"}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"candidates": [candidate]}).encode())

    with HTTPServer(("127.0.0.1", 0), Gemini) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            output = run("refunds", "-c", ONLY_LOOPBACK, GEMINI_API_KEY="dummy", GOOGLE_GEMINI_BASE_URL=url)
        finally:
            server.shutdown()
    assert output == "Sent to [redacted:cards].\nRefunds: [('99281', 'USB-C Dock', 7.5)]\n"
    assert [tool["name"] for tool in requests[0]["tools"][0]["functionDeclarations"]] == [
        "verify_order",
        "issue_refund",
    ]
    assert requests[2]["contents"][-1]["parts"][0]["functionResponse"]["response"]["status"] == "refused"
