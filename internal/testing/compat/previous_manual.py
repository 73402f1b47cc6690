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
from typing import NamedTuple

import pytest

RELEASE = "cf95433"
CHECKOUT = Path(__file__).resolve().parents[3]

if sys.platform != "linux":
    pytest.skip("the commands run under bubblewrap, which needs Linux", allow_module_level=True)
if subprocess.run(["git", "-C", CHECKOUT, "cat-file", "-e", RELEASE]).returncode != 0:
    pytest.exit(f"this clone lacks the commit {RELEASE}; run `git fetch --unshallow`", returncode=1)


def git(*arguments: str) -> bytes:
    return subprocess.check_output(["git", "-C", CHECKOUT, *arguments])


class Block(NamedTuple):
    language: str
    text: str


def read_blocks() -> dict[str, Block]:
    """Return the fenced blocks of the release's manual in order, by page and line, as in "ledger.md:6"."""
    blocks = {}
    for path in git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs", "clients").decode().split():
        if path.endswith(".md"):
            page = git("show", f"{RELEASE}:{path}").decode()
            for found in re.finditer(r"^```(\w+)\n(.*?)^```", page, re.S | re.M):
                line = page.count("\n", 0, found.start()) + 1
                blocks[f"{path.removeprefix('docs/')}:{line}"] = Block(found[1], found[2])
    return blocks


BLOCKS = read_blocks()


def blocks_of(page: str, language: str) -> list[str]:
    """Return the texts of a page's blocks in one language."""
    return [block.text for name, block in BLOCKS.items() if name.startswith(page + ":") and block.language == language]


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


def save(name: str, text: str) -> str:
    """Return the command that writes a file."""
    return f"cat > {name} <<'END_OF_FILE'\n{text}END_OF_FILE"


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

# What the reader fills in, or has already installed.
FILLED_IN = {
    "go install ./cmd/tollbar": "",
    "sudo apt install runsc": "",
    "npx -y @modelcontextprotocol/server-filesystem": f"{CHECKOUT}/.tools/node_modules/.bin/mcp-server-filesystem",
    "postgres://tollbar:PASSWORD@db.example/tollbar": "$DATABASES/tollbar",
    "/mnt/shared": "$HOME/shared",
    "--server https://gate.example": "--server http://127.0.0.1:8470",
    "gate.example": "localhost",
    " ID": " $ID",
    "\n$ ": "\n",
}

REFUNDS = "cd examples/refunds; export TOLLBAR_STATE=$HOME/state"
DECIDE = "tollbar check --user cust_402 --grant refund --agent support < events.jsonl || test $? = 1"
SAME_LEDGER = "tollbar ledger verify; tollbar ledger show | grep item-price"
CERTIFICATE = (
    "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    " -addext subjectAltName=DNS:localhost"
)
FETCH = "curl --silent --show-error --fail --retry 30 --retry-delay 1 --retry-connrefused"


def commands(name: str, lines: slice = slice(None)) -> str:
    """Return some lines of a block of commands, as its reader would type them."""
    text = "\n" + "\n".join(BLOCKS[name].text.splitlines()[lines])
    for placeholder, value in FILLED_IN.items():
        text = text.replace(placeholder, value)
    return text


def refusing(script: str) -> str:
    """Return a script that succeeds if this one exits with 1, as it does when a call is refused."""
    return f"status=0; ({script}\n) || status=$?; test $status = 1"


def serving(script: str) -> str:
    """Return a script that starts this one, which ends in `tollbar serve`, in the background."""
    return f"({script}\n) &"


def with_postgres(*steps: str) -> str:
    """Return a script that runs the steps beside a new PostgreSQL server, whose URL is in DATABASES."""
    start = 'DATABASES=postgres://$PGUSER:$PGPASSWORD@127.0.0.1:$PGPORT; createdb tollbar; mkdir "$HOME/shared"'
    script = save('"$HOME/steps"', "\n".join([start, *steps, ""]))
    return script + '\npg_virtualenv -t bash -e -o pipefail "$HOME/steps"'


WRITE_NOTE = """echo '{"tool":"write_file","arguments":{"path":"a.txt","content":"x"}}' | tollbar check"""

# Each task has its steps, which start in the clone, and a pattern for what they print.
TASKS: dict[str, tuple[list[str], str]] = {
    "the first commands": (
        [commands("README.md:8"), commands("README.md:21")],
        '309 with it.*"rule":"text-only"',
    ),
    "getting started": (
        [
            commands("getting-started.md:9"),
            commands("getting-started.md:21"),
            "ls tollbar.yaml tools.json tollbar.test.yaml tollbar.schema.json; tollbar test",
            "sed -i 's/^  write_file: {/&ask: true, /' tollbar.yaml  # the changelog's upgrade step",
            refusing(WRITE_NOTE),
            "ID=$(tollbar approvals list | grep -o '^ap_[a-z0-9]*')",
            commands("getting-started.md:42"),
            WRITE_NOTE,
            "NAME=$(grep ^name: tollbar.yaml); rm tollbar.test.yaml  # the page's policy has only one of the tools",
            save("tollbar.yaml", blocks_of("getting-started.md", "yaml")[0]),
            'echo "$NAME" >> tollbar.yaml',
            save("notes.test.yaml", blocks_of("getting-started.md", "yaml")[1]),
            commands("getting-started.md:80"),
        ],
        '"decision":"ask".*"decision":"allow".* 0 failed',
    ),
    "a preset": (["mkdir -p new/files; cd new", commands("presets.md:15")], " 0 failed"),
    "events": ([refusing(commands("events.md:6"))], '"permit":.*"rule":"item-price".*"rule":"digital-over-30"'),
    "findings": (
        [
            "cd examples/lax",
            commands("findings.md:7", slice(2)),
            """ID=$(tollbar findings list --json | grep split | grep -o '"id":"[^"]*' | sed -n '1s/.*"//p')""",
            commands("findings.md:7", slice(2, 4)),
            refusing(commands("findings.md:7", slice(4, 5))),
        ],
        '("decision":"allow".*){8}("decision":"deny".*){8}',
    ),
    "hooks": (
        [
            "mkdir project; cd project",
            commands("hook-install.md:5"),
            "rm tollbar*",
            commands("hooks.md:6", slice(2)),
            "mkdir -p ~/.config/tollbar",
            "(umask 077; tollbar tokens create --role host --agent coder > ~/.config/tollbar/token)",
            serving("tollbar serve"),
            f"{FETCH} http://127.0.0.1:8470/healthz",
            commands("hooks.md:133"),
            "cat .claude/settings*.json",
        ],
        "--server=http",
    ),
    "the ledger": (
        [
            REFUNDS,
            *[DECIDE] * 9,
            commands("ledger.md:6"),
            commands("ledger.md:55"),
            commands("operations.md:134"),
            commands("ledger.md:65"),
            "tollbar ledger verify",
        ],
        "(Verified.*){3}",
    ),
    "a replay": (
        [
            REFUNDS,
            DECIDE,
            "sed 's|max: line.price|max: line.price / 2|' tollbar.yaml > stricter.yaml",
            commands("testing.md:94", slice(1)),
        ],
        r"issue_refund  allow -> deny \(limit_exceeded: item-price\)\s+item-price: 0 \+ 29 is over 14.5",
    ),
    "a freeze": (
        [REFUNDS, commands("deployment.md:62", slice(1)), DECIDE, commands("deployment.md:62", slice(1, 2)), DECIDE],
        '"reason":"frozen".*"decision":"allow"',
    ),
    "the service": (
        [
            REFUNDS,
            commands("service.md:6"),
            commands("service.md:72", slice(2)),
            """ID=$(tollbar tokens list --json | sed -n '1s/.*"id":"\\([^"]*\\).*/\\1/p')""",
            commands("service.md:72", slice(2, 3)),
        ],
        '"decision":"allow"',
    ),
    "the console": ([REFUNDS, serving(commands("console.md:6")), f"{FETCH} -L http://127.0.0.1:8470"], "<form"),
    "TLS": (
        [
            REFUNDS,
            CERTIFICATE,
            serving(commands("deployment.md:12")),
            f"{FETCH} --cacert cert.pem https://localhost:8443/healthz",
        ],
        "listening on https:",
    ),
    "a backup of SQLite": (
        [REFUNDS, DECIDE, commands("operations.md:25"), commands("operations.md:47"), SAME_LEDGER],
        "Verified.*Verified",
    ),
    "a move to PostgreSQL, and its backup": (
        [
            REFUNDS,
            DECIDE,
            with_postgres(
                commands("operations.md:147"),
                commands("deployment.md:21", slice(1)),
                commands("operations.md:34"),
                "createdb restored; TOLLBAR_STATE=$DATABASES/restored TOLLBAR_KEY_DIR=$HOME/restored",
                commands("operations.md:54"),
                SAME_LEDGER,
                serving(commands("deployment.md:21")),
                f"{FETCH} http://127.0.0.1:8470/healthz",
            ),
        ],
        "Verified.*listening on",
    ),
    "the PostgreSQL guard": (
        [
            REFUNDS,
            with_postgres(
                "createdb shop; psql -q shop < shop.sql",
                commands("permits.md:64"),
                commands("operations.md:124"),
                commands("operations.md:112"),
                f"""PERMIT=$( ({DECIDE}) | sed -n 's/.*"permit":"\\([^"]*\\).*/\\1/p')""",
                "INSERT='INSERT INTO refunds (order_id, item, amount, permit) VALUES'",
                """psql shop -c "$INSERT ('99281', 'USB-C Dock', 29, '$PERMIT')" """,
                refusing("""psql shop -c "$INSERT ('99281', 'USB-C Dock', 29, '$PERMIT')" """),
                "sqlite3 shop.db < shop.sql; export SHOP_URL=$DATABASES/shop",
                commands("permits.md:116").replace(" --every 5m", ""),  # so that it ends
            ),
        ],
        "INSERT 0 1.*ERROR",
    ),
    "the sandbox": (
        [
            "cd examples/sandbox",
            commands("sandbox.md:6"),
            "tollbar check --state memory --user cust_402 --grant compute < events.jsonl",
        ],
        '22.35.*"exitCode":0',
    ),
}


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
