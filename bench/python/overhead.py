"""Times a call through the Python client, beside the same call on a bare pipe to `tollbar check`.

Its argument is the binary.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tollbar import Caller, Gate

ROUNDS, CALLS = 30, 100
MOST_ADDED_MS = 1.0
POLICY = """
version: 1
tools:
  pay:
    schema: {type: object, properties: {to: {type: string}, amount: {type: number}, note: {type: string}}}
    rules: [{require: args.amount <= 100}]
    limits: [{name: total, sum: args.amount, per: caller.user, max: 1000000000}]
"""
ARGUMENTS = {"to": "DE89370400440532013000", "amount": 12.5, "note": "Lunch on Friday"}


async def measure(gate: Gate, bare: "subprocess.Popen[bytes]") -> dict[str, list[float]]:
    assert bare.stdin and bare.stdout
    times = defaultdict(list)
    for turn in range(ROUNDS):  # in turns, so that the machine's load falls on each alike
        for name in ("tollbar check", "Gate.check", "Gate.acheck"):
            for call in range(CALLS):
                event = {
                    "id": f"{turn}-{call}",
                    "session": "s",
                    "caller": {"user": "ann"},
                    "tool": "pay",
                    "arguments": ARGUMENTS,
                }
                line = json.dumps(event).encode() + b"\n"
                start = time.perf_counter()
                if name == "Gate.check":
                    allowed = gate.check("pay", ARGUMENTS).allowed
                elif name == "Gate.acheck":
                    allowed = (await gate.acheck("pay", ARGUMENTS)).allowed
                else:
                    bare.stdin.write(line)
                    bare.stdin.flush()
                    allowed = b'"decision":"allow"' in bare.stdout.readline()
                times[name].append((time.perf_counter() - start) * 1000)
                if not allowed:  # a refusal may be quicker
                    sys.exit(f"{name} refused a call")
    return times


def main() -> None:
    binary = os.environ["TOLLBAR_BINARY"] = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "tollbar.yaml")
        policy.write_text(POLICY)
        command = [binary, "check", f"--policy={policy}", f"--state={folder}/bare"]
        with (
            Gate(policy, state=Path(folder, "client"), caller=Caller(user="ann")) as gate,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bare,
        ):
            times = asyncio.run(measure(gate, bare))
    added = {
        name: statistics.median(taken) - statistics.median(times["tollbar check"]) for name, taken in times.items()
    }
    for name, taken in times.items():
        p99 = statistics.quantiles(taken, n=100)[-1]
        ratio = statistics.median(taken) / statistics.median(times["tollbar check"])
        print(
            f"{name:14} median {statistics.median(taken):5.2f} ms  p99 {p99:5.2f} ms  "
            f"adds {added[name]:5.2f} ms  {ratio:.2f} x"
        )
    if max(added.values()) > MOST_ADDED_MS:
        sys.exit(f"the client adds more than {MOST_ADDED_MS} ms")


if __name__ == "__main__":
    main()
