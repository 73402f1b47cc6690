"""What the tests share."""

import os
import subprocess
from pathlib import Path
from typing import NoReturn

import pytest

ROOT = Path(__file__).resolve().parents[3]
SOURCE = ROOT / "clients" / "python" / "src"
EXAMPLES = ROOT / "examples"

# For builds, which need the real home folder's caches and settings.
OUTER_ENVIRONMENT = dict(os.environ)


def missing(what: str) -> NoReturn:
    """The only way that a test skips. It names the test in the file TEST_SKIP_LOG, and with TEST_NO_SKIPS it fails instead."""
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
