"""What the tests share."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

import pytest

ROOT = Path(__file__).resolve().parents[3]
SOURCE = ROOT / "clients" / "python" / "src"
EXAMPLES = ROOT / "examples"

# For builds, which need the real home folder's caches and settings.
OUTER_ENVIRONMENT = dict(os.environ)


def missing(what: str) -> NoReturn:
    """The only way that a test skips.

    It names the test in the file TEST_SKIP_LOG, and with TEST_NO_SKIPS it fails instead.
    """
    if os.environ.get("TEST_NO_SKIPS"):
        pytest.fail(f"needs {what}", pytrace=False)
    if os.path.isfile(log := os.environ.get("TEST_SKIP_LOG", "")):
        with open(log, "a") as file:
            print(os.environ.get("PYTEST_CURRENT_TEST", "A Python test").rsplit(" (", 1)[0], "needs", what, file=file)
    pytest.skip(f"needs {what}", allow_module_level=True)


def tollbar(*arguments: object) -> str:
    """Run the command, which must succeed, and return what it prints."""
    done = subprocess.run([os.environ["TOLLBAR_BINARY"], *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_policy(body: str) -> Path:
    """Write tollbar.yaml in the current folder."""
    path = Path("tollbar.yaml").resolve()
    path.write_text("version: 1\nname: test\n" + body)
    return path


def children() -> set[int]:
    """Return the ids of the processes that this one has started and not yet reaped."""
    if not Path("/proc/self/stat").exists():
        missing("/proc")
    found = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == os.getpid():
                found.add(int(stat.parent.name))
    return found


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


@contextlib.contextmanager
def serving(address: str = "127.0.0.1:0") -> Iterator[str]:
    """Run `tollbar serve` on the current folder's policy, and yield its URL."""
    log = Path("serve.log")
    with (
        log.open("w") as file,
        subprocess.Popen([os.environ["TOLLBAR_BINARY"], "serve", "--listen", address], stderr=file) as server,
    ):
        try:
            eventually(lambda: "listening on" in log.read_text() or server.poll() is not None)
            url = re.search(r"listening on (http://[\d.:]+)", log.read_text())
            assert url, log.read_text()
            yield url[1]
        finally:
            server.terminate()


def need_runsc() -> None:
    if not shutil.which("runsc") or not os.path.exists("/usr/bin/python3"):
        missing("gVisor's runsc, and /usr/bin/python3")
