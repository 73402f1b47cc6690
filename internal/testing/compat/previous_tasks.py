"""The shell commands of the previous release's manual, as tasks that previous_manual.py runs."""

from previous_release import BLOCKS, CHECKOUT, blocks_of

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


def save(name: str, text: str) -> str:
    """Return the command that writes a file."""
    return f"cat > {name} <<'END_OF_FILE'\n{text}END_OF_FILE"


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
