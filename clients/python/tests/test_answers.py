"""Only a valid and consistent allow is permission. A fake program and a mock server give the other kinds."""

import asyncio
import contextlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from tollbar import Gate, _decision, _http

# Each fake answers with the text that the event itself carries.
PROGRAM = """
import json, sys
for line in sys.stdin:
    event = json.loads(line)
    answer = event.get("text") or event["arguments"]["answer"]
    sys.stdout.buffer.write(answer.replace("$ID", event["id"]).encode("latin-1") + b"\\n")
    sys.stdout.flush()
"""
GOOD = {
    "id": "$ID",
    "tool": "t",
    "decision": "allow",
    "reason": "ok",
    "argumentsValid": True,
    "toolAllowed": True,
    "arguments": {},
}


def changed(**fields):
    return json.dumps(GOOD | fields)


BAD = {
    "empty": "",
    "not JSON": "allow",
    "cut": changed()[:-1],
    "trailing text": changed() + " x",
    "not UTF-8": changed(message="?").replace("?", "\xff"),
    "a list": f"[{changed()}]",
    "true": "true",
    "too deep": "[" * 100_000,
    "repeated key": '{"decision":"deny",' + changed()[1:],
    "NaN": changed(arguments={"n": float("nan")}),
    "huge exponent": changed(arguments={"n": "?"}).replace('"?"', "1e" + "9" * 30),
    **{f"no {name}": json.dumps({key: value for key, value in GOOD.items() if key != name}) for name in GOOD},
    **{f"null {name}": changed(**{name: None}) for name in GOOD},
    "another id": changed(id="other"),
    "another tool": changed(tool="other"),
    "capitals": changed(decision="ALLOW"),
    "unknown": changed(decision="unknown", reason="rule_error"),
    "allow with an objection": changed(reason="rule_failed"),
    "deny that is ok": changed(decision="deny"),
    "ask that is ok": changed(decision="ask"),
    "invalid arguments": changed(argumentsValid=False),
    "unlisted tool": changed(toolAllowed=False),
    "text for true": changed(toolAllowed="true"),
    "1 for true": changed(argumentsValid=1),
    "true for a record": changed(record=True),
    "arguments as a list": changed(arguments=[]),
    "permit as a number": changed(permit=1),
    "grants as numbers": changed(grant=[1]),
    "evaluations as text": changed(evaluations=["x"]),
    **{
        f"dry run of {mark!r}": changed(toolAllowed=False, dryRun=mark) for mark in ("", "allow", "unknown", True, None)
    },
}


class Mock(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        given = event.get("arguments", {})
        self.server.requests.append(self.path)
        if given.get("hold"):
            self.server.released.wait()
        if given.get("hang up"):
            self.close_connection = True
            return
        body = (event.get("text") or given["answer"]).replace("$ID", event["id"]).encode("latin-1")
        with contextlib.suppress(OSError):
            self.send_response(given.get("status", 200))
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mock) as server:
        server.requests, server.released = [], threading.Event()
        server.gate = lambda **options: Gate(url=f"http://127.0.0.1:{server.server_port}", token="t", **options)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture(params=["program", "server"])
def gate(request, monkeypatch):
    program = Path("fake").resolve()
    program.write_text(f"#!{sys.executable} -IS\n{PROGRAM}")
    program.chmod(0o700)
    monkeypatch.setenv("TOLLBAR_BINARY", str(program))
    with Gate() if request.param == "program" else request.getfixturevalue("server").gate() as gate:
        yield gate


@pytest.mark.parametrize("name", BAD)
def test_a_bad_answer_is_a_deny(gate, name):
    assert gate.check("t", {"answer": changed()})
    for decision in (gate.check("t", {"answer": BAD[name]}), asyncio.run(gate.acheck("t", {"answer": BAD[name]}))):
        assert (decision.decision, decision.reason, decision.arguments) == ("deny", "unavailable", {})
        assert "in time" not in decision.evaluations[0]["rationale"]


def test_good_answers(gate):
    assert gate.check("t", {"answer": changed(later="a field of a later version")})
    assert gate.check("t", {"answer": changed(toolAllowed=False, dryRun="deny")}).dry_run == "deny"
    assert gate.check("t", {"answer": changed(arguments={"n": 1}), "n": True}).arguments["n"] is not True


def test_a_deny_passes_nothing_on(gate):
    answer = changed(decision="deny", reason="later_reason", arguments={"n": 1}, permit="p", text="x", result="x")
    deny = gate.check("t", {"answer": answer})
    assert (deny.reason, deny.arguments, deny.permit, deny.text, deny.result) == ("later_reason", {}, None, "", None)


def test_an_allow_must_say_what_to_pass_on(gate):
    assert gate.reply(changed(text="x")).text == "x"
    assert gate.reply(changed()).reason == "unavailable"


@pytest.mark.parametrize("status", [201, 302, 307, 401, 429, 500])
def test_only_200_allows_and_nothing_is_repeated(server, status):
    with server.gate() as gate:
        assert gate.check("t", {"answer": changed(), "status": status}).reason == "unavailable"
        assert (
            gate.check("t", {"answer": changed(decision="deny", reason="frozen"), "status": status}).reason == "frozen"
        )
        assert gate.check("t", {"hang up": True}).reason == "unavailable"
    assert server.requests == ["/v1/events"] * 3


def test_a_silent_server(server):
    with server.gate(timeout=0.1) as gate:
        assert gate.check("t", {"answer": changed(), "hold": True}).reason == "unavailable"
        assert asyncio.run(gate.acheck("t", {"answer": changed(), "hold": True})).reason == "unavailable"


def test_close_denies_the_tasks_that_wait_their_turn(server, monkeypatch):
    async def main():
        tasks = [asyncio.create_task(gate.acheck("t", {"answer": changed(), "hold": True})) for _ in range(3)]
        await asyncio.sleep(0)
        gate.close()
        server.released.set()
        return await asyncio.gather(*tasks)

    monkeypatch.setattr(_http, "MAX_CONCURRENT", 1)
    gate = server.gate()
    assert [decision.reason for decision in asyncio.run(main())[1:]] == ["unavailable"] * 2


ENDING = {"stdout": "", "stderr": "", "exitCode": 0, "timedOut": False, "outOfMemory": False, "outputCut": False}


def test_an_allowed_run_must_say_how_its_own_script_ended():
    event = {"id": "$ID", "type": "run", "tool": "t"}
    assert _decision.read(GOOD | {"result": ENDING}, event).result == ENDING
    for bad in ({}, {"result": "done"}, {"result": ENDING | {"exitCode": "0"}}, {"result": ENDING, "tool": "other"}):
        with pytest.raises(ValueError):
            _decision.read(GOOD | bad, event)
