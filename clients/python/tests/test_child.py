"""The child's life: whatever befalls it is a deny, and it never outlives its use."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kit import children, eventually, tollbar, write_policy
from tollbar import Gate, _child

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

POLICY = """
tools:
  echo: {schema: true}
  once: {schema: true, limits: [{name: one, max: 1}]}
"""


@pytest.fixture(autouse=True)
def nothing_is_left_behind(isolated):
    write_policy(POLICY)
    before = children()
    yield
    eventually(lambda: children() <= before)


def start(**options):
    before = children()
    gate = Gate(**options)
    [pid] = children() - before
    assert gate.check("echo", {}) or "timeout" in options
    return gate, pid


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "gone"


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    os.waitid(os.P_PID, pid, os.WSTOPPED)


def test_close_ends_the_child_in_good_order():
    gate, pid = start()
    gate.close()
    assert state(pid) == "gone"
    tollbar("ledger", "verify")


def test_a_forgotten_gate_ends_its_child():
    gate, pid = start()
    del gate
    gc.collect()
    assert state(pid) == "gone"


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)", "os.fork() and os.wait()"])
def test_the_child_ends_with_its_program(ending):
    script = f"""
import os, tollbar
gate = tollbar.Gate()
assert gate.check("echo", {{}})
print(gate._transport._process._popen.pid, flush=True)
{ending}
"""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", script], capture_output=True, text=True, timeout=60)
    assert done.stderr == ""
    eventually(lambda: state(int(done.stdout)) in ("gone", "Z"))


def test_a_killed_child_denies_and_is_replaced(monkeypatch, caplog):
    monkeypatch.setattr(_child, "RESTART_AFTER", 0)
    gate, pid = start()
    with gate:
        assert gate.check("once", {})
        os.kill(pid, signal.SIGKILL)
        decision = gate.check("echo", {})
        assert (decision.reason, decision.record) == ("unavailable", None) and "no decision" in caplog.text
        monkeypatch.chdir("/")
        eventually(lambda: gate.check("echo", {}))
        assert gate.check("once", {}).reason == "limit_exceeded"


def test_state_in_memory_is_never_started_afresh(monkeypatch):
    monkeypatch.setattr(_child, "RESTART_AFTER", -1)
    gate, pid = start(state="memory")
    with gate:
        if (fork := os.fork()) == 0:
            os._exit(gate.check("once", {}).reason != "unavailable")
        assert os.waitpid(fork, 0)[1] == 0
        os.kill(pid, signal.SIGKILL)
        assert {gate.check("once", {}).reason for _ in range(5)} == {"unavailable"}


def test_death_answers_all_who_wait():
    async def main():
        stop(pid)
        tasks = [asyncio.create_task(gate.acheck("echo", {})) for _ in range(20)]
        await asyncio.sleep(0)
        os.kill(pid, signal.SIGKILL)
        return await asyncio.gather(*tasks)

    gate, pid = start()
    with gate:
        assert all("process ended" in d.evaluations[0]["rationale"] for d in asyncio.run(main()))


def test_a_stopped_child_times_out():
    gate, pid = start(timeout=0.2)
    with gate:
        stop(pid)
        late = [
            gate.check("echo", {"n": 1}),
            asyncio.run(gate.acheck("echo", {"fills the pipe": "x" * 2_000_000})),
            gate.check("once", {}),
        ]
        assert all(d.reason == "unavailable" and "in time" in d.evaluations[0]["rationale"] for d in late)
        os.kill(pid, signal.SIGCONT)
        gate._timeout = 60
        assert gate.check("echo", {"n": 2}).arguments == {"n": 2}, "a late answer goes to nobody"
        assert gate.check("once", {}), "a call that was given up before it was sent is not charged"


def test_close_kills_a_child_that_hangs(monkeypatch):
    monkeypatch.setattr(_child, "CLOSE_TIMEOUT", 0.1)
    gate, pid = start()
    stop(pid)
    gate.close()
    assert state(pid) == "gone"


def test_close_during_calls():
    gate, _ = start()
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(gate.check, "echo", {}) for _ in range(400)]
        calls[20].result()
        gate.close()
    assert {call.result().reason for call in calls} <= {"ok", "unavailable"}


def test_cancellation():
    async def main():
        stop(pid)
        task = asyncio.create_task(gate.acheck("echo", {"n": 1}))
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        os.kill(pid, signal.SIGCONT)
        assert (await gate.acheck("echo", {"n": 2})).arguments == {"n": 2}

    gate, pid = start()
    with gate:
        asyncio.run(main())


@pytest.mark.parametrize("turns", range(4))
def test_a_cancellation_that_comes_with_the_answer_holds(turns):
    async def main():
        task = asyncio.create_task(gate.acheck("echo", {}))
        await asyncio.sleep(0)
        time.sleep(0.05)  # the answer arrives while the loop stands still
        for _ in range(turns):
            await asyncio.sleep(0)
        was_running = task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() == was_running

    gate, _ = start()
    with gate:
        asyncio.run(main())


def test_a_fork_does_not_keep_the_child_alive():
    gate, _ = start()
    process = gate._transport._process._popen
    waits, releases = os.pipe()
    if (fork := os.fork()) == 0:
        os.close(releases)
        os._exit(len(os.read(waits, 1)))
    gate.close()
    os.close(releases)
    os.close(waits)
    os.waitpid(fork, 0)
    assert process.returncode == 0, "it ended by itself, and was not killed"
