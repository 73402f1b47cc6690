# Every key that a policy can have. No test reaches an address that it names.
version: 1
name: every-key
extends: base.yaml
vars: {ceiling: 100}
mode: enforce
definitions: tools.json
approvers: [lead]
approval_expiry: 30m
session_expiry: 2d
error: text.startsWith("Error")
mcp: {resources: false, prompts: false, sampling: false, roots: false, methods: false}
sizes: {values: 100000, event: 1MiB, depth: 32, digits: 50, exponent: 50}
ledger: {checkpoint_every: 30s, keep: 400d, archive: archives, copy_to: "https://witness.example/add", headers: {X-Log: gate}}
webhooks:
  - {url: "https://alerts.example/hook", secret: "${ALERTS_SECRET}", format: json}
slack:
  token: "${SLACK_BOT_TOKEN}"
  signing_secret: "${SLACK_SIGNING_SECRET}"
  channel: C0123456789
  workspace: T0123456789
  approvers: {U0123456789: {user: maria, grants: [manager]}}
  api_url: "https://slack.example/api"
servers:
  handbook: {url: "https://handbook.example/mcp", grants: [staff, {any: [sales, support]}], shared: true, timeout: 30s}
  tracker: {url: "https://tracker.example/mcp", auth: oauth}
  notes: {url: "https://notes.example/mcp", auth: {oauth: {client_metadata_url: "https://gate.example/client.json"}}}
  chat:
    url: https://chat.example/mcp
    auth:
      oauth: {issuer: "https://id.example", client_id: gate, client_secret: x, scopes: [read], resource: none, redirect_port: 8976}
  billing:
    url: https://billing.example/mcp
    auth:
      client_credentials: {token_url: "https://id.example/token", client_id: gate, private_key: x, key_id: k, audience: billing, scopes: read, resource: none}
  stock:
    url: https://stock.example/mcp
    auth:
      exchange: {token_url: "https://id.example/token", client_id: gate, private_key: x, key_id: k, audience: stock, scopes: read, resource: none}
  manuals:
    url: https://manuals.example/mcp
    auth:
      exchange:
        issuer: https://id.example
        client_id: gate
        client_secret: x
        redeem: {issuer: "https://id.manuals.example", client_id: gate, client_secret: x}
  crm: {url: "https://crm.example/mcp", headers: {X-Team: support}}
  files: {command: [./files-server, inbox], env: {LEVEL: quiet}, cwd: ., env_file: files.env, client: mcp.json, preset: filesystem}
models:
  openai: {url: "https://models.example/v1", key: "${MODEL_KEY}", headers: {X-Team: support}, unchecked: "web_search*", retries: 1}
judge:
  url: "https://judge.example/v1"
  model: small
  key: "${JUDGE_KEY}"
  headers: {X-Team: support}
  options: {temperature: 0}
  timeout: 20s
  concurrency: 2
screen:
  prompt: {secrets: deny, ticket: redact, guard: flag}
  arguments: {urls: deny}
  result: {cards: redact, injection: flag}
  reply: {pii: redact}
  description: {injection: deny}
  patterns: {ticket: "TCK-[0-9]{6}"}
  urls: {allow: [shop.example], block: [old.shop.example]}
  classifiers:
    guard: {url: "https://classifier.example", headers: {X-Team: support}, labels: [INJECTION], threshold: 0.9, timeout: 2s}
watch:
  repeat: {count: 3, window: 1h, response: [notify, ask]}
  split: {response: freeze}
  probing: {count: 4}
  loop: false
  rate: {count: 100}
  new-tool: {count: 50}
  reads: get_order
  writes: refund
facts:
  item: {from: get_order, each: result.items, key: item.sku, value: item.price, max_age: 10m}
  payees: {file: payees.csv}
  stock: {http: "https://stock.example/{key}", headers: {X-Team: support}, timeout: 1s}
  account: {sql: "select owner from accounts where id = $1", database: bank.db}
let:
  ceiling: vars.ceiling
rules:
  - {name: signed-in, tools: [refund], require: caller.user != ""}
limits:
  - {name: daily, tools: [refund], when: args.amount > 0, sum: args.amount, per: caller.user, max: ceiling, window: 1d,
     release: on-error, else: ask, approvers: [manager], message: That is over the day's total., mode: enforce,
     quorum: 1, expiry: 2d, show: {amount: args.amount}}
tools:
  get_order: {format: yaml, pin: serve, trust: result.email}
  final_result: {answer: true}
  refund:
    schema: {type: object, properties: {sku: {type: string}, amount: {type: number}, customer: {type: string}}}
    extra: allow
    grants: [refund]
    bind: {customer: caller.user}
    let: {price: "facts.item[args.sku]"}
    rules:
      - {name: price, when: args.amount > 0, require: args.amount <= price, else: deny, message: That is more than was paid., mode: enforce}
      - {name: in-stock, require: args.sku in facts.stock, mode: dry-run}
    marks: {refunded: {per: args.sku, for: 48h}}
    limits: [{name: twice, per: args.sku, exact: true, max: 2}]
    permit: {table: refunds, operation: update, columns: {sku: args.sku, amount: args.amount}, key: sku, unchecked: touched, expiry: 5m}
  pay:
    schema: true
    ask: true
    approvers: [treasurer]
    quorum: 2
    expiry: 3d
    show: {payee: args.to}
    rules:
      - {name: payee, require: args.to in facts.payees}
      - {name: large, require: "!has(args.amount) || args.amount <= 10000", else: ask, quorum: 2, expiry: 1d, show: {to: args.to}}
      - {name: fraud, hook: [./fraud-check], env: {LEVEL: strict}, cwd: ., timeout: 2s, approvers: [security]}
      - {name: sanctions, hook: "https://risk.example/check", headers: {X-Team: support}}
      - {name: purpose, judge: The user asked for this payment., facts: ["facts.account[args.to]"]}
  add_note: {schema: true, effect: write, targets: [order], returns: records}
  run_script:
    sandbox:
      language: shell
      description: Runs a script.
      files: [payees.csv]
      memory: 128MB
      cpus: 1
      timeout: 10s
      processes: 8
      output: 16KiB
      runtime: gvisor
      platform: ptrace
      interpreter: [/bin/sh]
      root: root
