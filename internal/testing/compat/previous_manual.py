"""Follows the manual of the previous release with today's program and libraries.

`make release-check` runs this with pytest. It is not part of `make test`, because it reads that release from Git's
history. TOLLBAR_BINARY names the program under test.

It leaves out the commands that install Tollbar, or need an identity provider or the benchmarks' data, and the samples
that are only fragments. Where the changelog has an upgrade step, it takes that step.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from previous_release import BLOCKS, CHECKOUT, RELEASE, blocks_of, git
from previous_tasks import FETCH, TASKS, commands


@pytest.fixture
def clone(tmp_path: Path) -> Path:
    """The release's files, with today's Python library in place of its own."""
    folder = tmp_path / "clone"
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=git("archive", RELEASE), check=True)
    shutil.rmtree(folder / "clients/python/src")
    (folder / "clients/python/src").symlink_to(CHECKOUT / "clients/python/src")
    return folder


# The variables that the manual's policies name.
SECRETS = "ALERTS_SECRET AUDIT_TOKEN CMS_TOKEN CRM_TOKEN GUARD_TOKEN OPENAI_API_KEY RISK_TOKEN TOKEN WEBHOOK_SECRET"
URLS = "ALERTS_URL CMS_URL JUDGE_URL SLACK_WEBHOOK_URL"
VARIABLES = {
    **dict.fromkeys(SECRETS.split(), "a-secret-that-is-long-enough-for-a-webhook"),
    **dict.fromkeys(URLS.split(), "http://127.0.0.1:8471"),
    "JUDGE_MODEL": "judge",
    "BANK_DB": "bank.db",
}


def shell(folder: Path, script: str) -> str:
    """Run a script, in which each command must succeed, and return what it prints.

    The script has an empty home, a network of its own, and none of this machine's agent settings or PostgreSQL
    sockets. What it leaves running ends with it.
    """
    with tempfile.TemporaryDirectory() as home:
        Path(home, "tollbar").symlink_to(Path(os.environ["TOLLBAR_BINARY"]).resolve())
        environment = VARIABLES | {
            "HOME": home,
            "PATH": f"{home}:{Path(sys.executable).parent}:{CHECKOUT}/.tools/node22/bin:/usr/bin:/bin",
            "PYTHONPATH": str(CHECKOUT / "clients/python/src"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "TOLLBAR_BINARY": f"{home}/tollbar",
        }
        command = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc"]
        for hidden in filter(os.path.isdir, ["/etc/claude-code", "/etc/codex", "/run/postgresql"]):
            command += ["--perms", "1777", "--tmpfs", hidden]
        command += ["--die-with-parent", "timeout", "15m", "bash", "-e", "-o", "pipefail", "-c", script]
        with open(Path(home, "output"), "w+") as output:
            done = subprocess.run(command, cwd=folder, env=environment, input=b"", stdout=output, stderr=output)
            output.seek(0)
            printed = output.read()
    assert done.returncode == 0, printed
    return printed


# Policies and their tests

DEFINITIONS = """[
{"name":"verify_order","inputSchema":{"required":["order_id"]}},
{"name":"issue_refund","inputSchema":{"required":["order_id","amount"]}},
{"name":"read_text_file","inputSchema":{"required":["path"]}},
{"name":"write_file","inputSchema":{"required":["path","content"]}}]"""


@pytest.mark.parametrize("example", git("ls-tree", "--name-only", f"{RELEASE}:examples").decode().split())
def test_an_examples_policy(clone: Path, example: str) -> None:
    assert " 0 failed" in shell(clone / "examples" / example, "tollbar lint\ntollbar test")


def policies_and_tests() -> Iterator[object]:
    """Yield each YAML block as a policy, or as the tests of the policy before it."""
    policy = ""
    for name, block in BLOCKS.items():
        if block.language == "yaml" and block.text.startswith("version:"):
            policy = block.text
            yield pytest.param(policy, "", id=name)
        elif block.language == "yaml":
            yield pytest.param(policy, block.text, id=name)


@pytest.mark.parametrize(("policy", "tests"), list(policies_and_tests()))
def test_a_yaml_block(tmp_path: Path, policy: str, tests: str) -> None:
    (tmp_path / "tollbar.yaml").write_text(policy)
    (tmp_path / "tools.json").write_text(DEFINITIONS)
    (tmp_path / "payees.csv").write_text("iban,name\n")
    if tests:
        (tmp_path / "page.test.yaml").write_text(tests)
        assert " 0 failed" in shell(tmp_path, "tollbar test")
    else:
        shell(tmp_path, "tollbar lint")


# Shell commands


@pytest.mark.parametrize("task", TASKS)
def test_shell_commands(clone: Path, task: str) -> None:
    steps, pattern = TASKS[task]
    printed = shell(clone, "\n".join(steps))
    assert re.search(pattern, printed, re.S), printed


# Python


def test_the_python_examples_and_guide(clone: Path) -> None:
    """Run the release's own tests of its two example agents, and of the samples in python.md."""
    files = "tests/test_examples.py tests/test_guard.py tests/test_permit.py"
    shell(clone / "clients/python", f"TEST_NO_SKIPS=1 pytest -q {files} -k 'test_examples or guides'")


LANGCHAIN_MODEL = """
from test_langchain import Model
model = Model(turns=[[("refund", {"amount": 500})], [("refund", {"amount": 20})]])
"""
AGENTS_MODEL = """
from test_openai_agents import script
model = script([("refund", {"amount": 500})], [("refund", {"amount": 20})])
"""


@pytest.mark.parametrize(
    ("sample", "model", "history"),
    [
        ("frameworks.md:44", LANGCHAIN_MODEL, "state"),
        ("frameworks.md:76", LANGCHAIN_MODEL, "state"),
        ("frameworks.md:103", AGENTS_MODEL, "result.to_input_list()"),
    ],
    ids=["LangChain", "LangGraph", "OpenAI Agents"],
)
def test_a_frameworks_sample(clone: Path, sample: str, model: str, history: str) -> None:
    folder = clone / "clients/python/tests"  # for the release's scripted models
    (folder / "tollbar.yaml").write_text(blocks_of("frameworks.md", "yaml")[0])
    code = BLOCKS["frameworks.md:29"].text + BLOCKS[sample].text
    (folder / "sample.py").write_text(model + code + f"print({history})")
    printed = shell(folder, "python sample.py")
    assert "Refund at most 100." in printed and "Refunded 20 to cust_402." in printed and "Refunded 500" not in printed


def test_the_adk_samples(clone: Path) -> None:
    folder = clone / "examples/bank"
    names = "from agent import *\nfrom tollbar.testing import ScriptedModel\nmodel = ScriptedModel()\n"
    agent = "banker = make_agent(Bank(), model)\n"
    samples = "".join(BLOCKS[name].text for name in ("adk.md:9", "adk.md:83", "adk.md:137"))
    (folder / "sample.py").write_text(names + agent + samples + "test_only_payees_are_paid()")
    shell(folder, "python sample.py")


# A provider that asks for a refund of 20, and a request to it through the sample's client.
PROXIED_REQUEST = """
import http.server, json, threading

class Provider(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        call = {"id": "c1", "type": "function", "function": {"name": "issue_refund", "arguments": '{"amount": 20}'}}
        choice = {"index": 0, "finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [call]}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "r1", "object": "chat.completion", "choices": [choice]}).encode())

threading.Thread(target=http.server.HTTPServer(("127.0.0.1", 8471), Provider).serve_forever, daemon=True).start()
tool = {"type": "function", "function": {"name": "issue_refund", "parameters": {"type": "object"}}}
answer = client.chat.completions.create(model="any", tools=[tool], messages=[{"role": "user", "content": "Refund me."}])
print("called", answer.choices[0].message.tool_calls[0].function.name)
"""


def test_the_model_proxys_sample(tmp_path: Path) -> None:
    policy = blocks_of("model-proxy.md", "yaml")[0]
    (tmp_path / "tollbar.yaml").write_text(policy.replace("https://api.openai.com", "http://127.0.0.1:8471"))
    (tmp_path / "sample.py").write_text(BLOCKS["model-proxy.md:28"].text + PROXIED_REQUEST)
    steps = [commands("model-proxy.md:21"), f"{FETCH} http://127.0.0.1:8470/healthz", "python sample.py"]
    assert "called issue_refund" in shell(tmp_path, "\n".join(steps))


# Go


def test_the_go_samples(clone: Path, tmp_path: Path) -> None:
    """Run the program of go.md and the release's example tests, in a module of their own."""
    app = tmp_path / "app"
    shutil.copytree(clone / "examples", app / "examples")
    for name in ("example_test.go", "permit/example_test.go", "tollbartest/example_test.go"):
        (app / name).parent.mkdir(exist_ok=True)
        shutil.copy(clone / name, app / name)
    (app / "guide").mkdir()
    (app / "guide/main.go").write_text(BLOCKS["go.md:33"].text)
    (app / "tollbar.yaml").write_text(blocks_of("go.md", "yaml")[0])
    shutil.copy(CHECKOUT / "go.sum", app)

    # The build is outside shell(), since it needs the developer's caches and module proxy.
    setup = BLOCKS["go.md:7"].text.replace("/PATH/TO/CLONE", str(CHECKOUT))
    build = f"go mod init app\n{setup}go build -o bin/ ./guide\ngo test -vet=off -c -o bin/ . ./permit ./tollbartest"
    subprocess.run(["bash", "-e", "-c", build], cwd=app, check=True)

    assert shell(app, "bin/guide").splitlines() == re.findall(r"Println\(.*\) // (.*)", BLOCKS["go.md:33"].text)
    printed = shell(app, "bin/app.test -test.v; bin/permit.test -test.v")
    printed += shell(app / "tollbartest", "../bin/tollbartest.test -test.v")
    assert printed.count("--- PASS: Example") == 4, printed
