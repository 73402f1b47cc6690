"""Each way to install gives a working gate, in a new environment outside the checkout."""

import importlib.util
import json
import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from kit import EXAMPLES, OUTER_ENVIRONMENT, ROOT, missing

PROJECT = ROOT / "clients" / "python"
INSTALL = (
    "-m",
    "pip",
    "install",
    "--isolated",
    "--no-index",
    "--no-build-isolation",
    "--no-cache-dir",
    "--ignore-installed",
)
NO_PATH = {"PATH": ""}


def run(*command, **variables):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def builder(isolated, monkeypatch):
    for program in ("go", "git"):
        if not shutil.which(program):
            missing(program)
    for module in ("pip", "build", "hatchling", "google", "google.adk"):
        if not importlib.util.find_spec(module):
            missing(f"the Python module {module}")
    # The home folder is new, and Go's caches must not be.
    places = subprocess.check_output(
        ["go", "env", "-json", "GOCACHE", "GOMODCACHE", "GOPATH", "GOENV"], env=OUTER_ENVIRONMENT
    )
    for name, place in json.loads(places).items():
        monkeypatch.setenv(name, place)
    for name in ("TOLLBAR_BINARY", "PYTHONPATH", *(name for name in os.environ if name.startswith("GIT_"))):
        monkeypatch.delenv(name)


@pytest.fixture
def python():
    """A new environment, which finds in this one only what it lacks: the frameworks are slow to install."""
    folder = Path("venv").resolve()
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "zz-frameworks.pth").write_text("\n".join(site.getsitepackages()))
    return folder / "bin" / "python"


def assert_works(python, source=None):
    environment = python.parent.parent
    script = "import tollbar._child as c; print(c.__file__); print(c.find_binary())"
    module, program = map(Path, run(python, "-c", script, **NO_PATH).splitlines())
    assert module.is_relative_to(source or environment) and module.with_name("py.typed").exists()
    assert program == environment / "bin" / "tollbar" and not program.read_bytes().startswith(b"#!")
    assert run(program, "version", **NO_PATH) == run(python, "-m", "tollbar", "version", **NO_PATH)
    assert subprocess.run([python, "-m", "tollbar", "no-such-command"], capture_output=True).returncode == 2


def assert_runs_the_bank(python):
    shutil.copytree(EXAMPLES / "bank", "bank")
    printed = run(python, "bank/agent.py", **NO_PATH)
    executed = printed.splitlines()[-1]
    assert executed.startswith("Executed:") and executed.count("C-1001") == 1 and "650" in executed, printed
    assert "not a registered payee" in printed


def test_a_wheel_from_the_sdist(python):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", PROJECT)
    [wheel] = Path("dist").glob("*.whl")
    assert "-py3-none-" in wheel.name and wheel.stem.endswith(os.uname().machine)
    run(python, *INSTALL, wheel, **NO_PATH)
    assert_works(python)
    assert_runs_the_bank(python)

    run(python, *INSTALL, "--target", "target", wheel, **NO_PATH)
    found = run(python, "-c", "import tollbar._child as c; print(c.find_binary())", PYTHONPATH="target", **NO_PATH)
    assert found.strip() == str(Path("target/bin/tollbar").resolve())


def test_a_git_url(python):
    # A repository of the files as they are, since the checkout may be shallow, or have changes.
    repository = Path("repository").resolve()
    shutil.copytree(
        ROOT, repository, symlinks=True, ignore=shutil.ignore_patterns(".git", ".tools", ".venv", "bin", "__pycache__")
    )
    for command in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run("git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com", *command)
    run(python, *INSTALL, f"git+{repository.as_uri()}#subdirectory=clients/python")
    shutil.rmtree(repository)
    assert_works(python)
    assert_runs_the_bank(python)


@pytest.mark.parametrize("editable", [False, True])
def test_a_path(python, editable):
    if editable and not importlib.util.find_spec("editables"):
        missing("the Python module editables")
    run(python, *INSTALL, *(["--editable"] if editable else []), PROJECT)
    assert_works(python, PROJECT if editable else None)


def test_without_go(python):
    done = subprocess.run([python, *INSTALL, PROJECT], capture_output=True, text=True, env=os.environ | NO_PATH)
    assert done.returncode != 0 and "needs Go" in done.stderr and "Traceback" not in done.stderr
