"""Times tools/call over stdio, straight to a server, through a relay that only syncs, and through `tollbar mcp`.

They take turns. The relay is the floor for any gate that has a record on disk before a call runs.

Its argument is the binary. Given "serve" instead, it is the server.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

ROUNDS = 1000
POLICY = """
version: 1
screen: {result: {secrets: redact, cards: redact}}
tools:
  read_notes: {}
  issue_refund:
    rules: [{name: small, require: args.amount <= 149}]
    limits: [{name: total, sum: args.amount, per: args.order_id, max: 1e9}]
"""
ORDER = {"type": "string", "pattern": "^[0-9]+$"}
SCHEMAS = {
    "issue_refund": {"type": "object", "properties": {"order_id": ORDER, "amount": {"type": "number", "minimum": 1}}},
    "read_notes": {"type": "object", "properties": {"order_id": ORDER}},
}
NOTES = ("The buyer wrote again to ask when the second box would be sent. " * 200)[:10_000]


def serve() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        result: dict[str, Any]
        if request["method"] == "tools/list":
            result = {"tools": [{"name": name, "inputSchema": schema} for name, schema in SCHEMAS.items()]}
        else:
            text = NOTES if request["params"]["name"] == "read_notes" else "Refunded."
            result = {"content": [{"type": "text", "text": text}]}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


def call(peer: "subprocess.Popen[bytes]", tool: str, arguments: dict[str, Any], number: int) -> None:
    assert peer.stdin and peer.stdout
    request = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    peer.stdin.write(json.dumps(request).encode() + b"\n")
    peer.stdin.flush()
    reply = json.loads(peer.stdout.readline())
    if "error" in reply or reply["result"].get("isError"):
        sys.exit(f"{tool} did not run: {reply}")


def medians(contenders: list[Callable[[int], object]], rounds: int = ROUNDS) -> list[float]:
    times: list[list[float]] = [[] for _ in contenders]
    for number in range(rounds):
        for contender, taken in zip(contenders, times, strict=True):
            start = time.perf_counter()
            contender(number)
            taken.append((time.perf_counter() - start) * 1e6)
    return [statistics.median(taken) for taken in times]


def main(binary: str, folder: Path) -> None:
    (folder / "tollbar.yaml").write_text(POLICY)
    server = [sys.executable, __file__, "serve"]
    gate = [binary, "mcp", "--policy", str(folder / "tollbar.yaml"), "--state", str(folder), "--"]
    subprocess.run(["go", "build", "-o", folder / "relay", "./relay"], cwd=Path(__file__).parent, check=True)
    relay = [str(folder / "relay"), str(folder / "synced")]
    commands = [server, relay + server, gate + server]
    peers = [subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) for command in commands]
    work: dict[str, tuple[str, dict[str, Any]]] = {
        "A refund": ("issue_refund", {"order_id": "99281", "amount": 29}),
        "A 10 KB result": ("read_notes", {"order_id": "99281"}),
    }
    for label, (tool, arguments) in work.items():
        direct, floor, guarded = medians([partial(call, peer, tool, arguments) for peer in peers])
        print(
            f"{label:15} direct {direct:4.0f} µs  through the gate {guarded:5.0f} µs  {guarded / direct:4.1f} x"
            f"  | a relay with one sync {floor:4.0f} µs  {floor / direct:4.1f} x"
        )
    for peer in peers:
        peer.communicate()


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve()
    else:
        with tempfile.TemporaryDirectory() as temporary:
            main(sys.argv[1], Path(temporary))
