# A support agent that works out fees in Python. Tollbar runs the code itself, under gVisor.
# Try it: tollbar check --state memory --user cust_402 --grant compute < events.jsonl
version: 1
name: sandbox-example

screen:
  prompt: {injection: deny}
  result: {secrets: redact, cards: redact}

tools:
  run_python:
    # No rule reads the code. Whatever it tries, it has no network and nothing of the host but this file.
    sandbox: {files: fees.json, timeout: 5s}
    grants: [compute]
    limits:
      - {name: hourly, per: caller.user, max: 20, window: 1h, message: That is enough scripts for this hour.}
