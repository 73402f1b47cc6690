"""Scripts in the gate's sandbox, and reports that say nobody knows."""

import asyncio

from kit import need_runsc, serving, tollbar, write_policy
from tollbar import Gate

POLICY = "tools: {py: {sandbox: {timeout: 10m}, limits: [{name: twice, max: 2}]}}"


def test_a_script_runs_through_a_child_and_a_server_under_one_limit():
    need_runsc()
    fee = {"code": "print(round(float(input()) * 0.15, 2))", "stdin": "149"}
    with Gate(write_policy(POLICY), timeout=600) as gate:
        assert gate.check("py", fee).reason == "request_invalid"
        assert gate.run("py", fee).result["stdout"] == "22.35\n"
    with serving() as url, Gate(url=url, token=tollbar("tokens", "create", "--user=ann"), timeout=600) as gate:
        assert asyncio.run(gate.arun("py", {"code": "raise SystemExit(3)"})).result["exitCode"] == 3
        denied = gate.run("py", fee)
        assert (denied.rule, denied.result) == ("twice", None)


def test_a_reported_timeout_keeps_its_charge():
    policy = write_policy("tools: {pay: {schema: true, limits: [{name: once, max: 1, release: on-error}]}}")
    with Gate(policy, state="memory") as gate:
        assert gate.report(gate.check("pay", {}), "declined", error=True)
        assert gate.report(gate.check("pay", {}), ValueError("no answer"), timeout=True)
        assert gate.check("pay", {}).rule == "once"
