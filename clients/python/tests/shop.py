"""The policy, caller and gate under which the LangChain and OpenAI Agents adapters are both tested."""

import pytest
from kit import write_policy
from tollbar import Caller, Gate

POLICY = """
screen:
  prompt: {cards: redact, banned: deny}
  result: {cards: redact, banned: deny}
  reply: {cards: redact, banned: deny}
  patterns: {banned: FORBIDDEN}
facts:
  order: {from: lookup, key: result.id}
tools:
  pay:
    bind: {customer: caller.user}
    permit: true
    rules: [{name: small, require: args.amount <= 100, message: At most 100.}]
    limits: [{name: twice, per: session.id, max: 2}]
  lookup: {}
  ship: {rules: [{require: args.id in facts.order}]}
  mail: {rules: [{require: trusted(args.to)}]}
  flaky: {limits: [{name: once, max: 1, release: on-error}]}
  close: {grants: [close]}
  helper: {}
"""
CARD = "4242 4242 4242 4242"
ANN = Caller(agent="support", user="ann")


@pytest.fixture
def gate():
    with Gate(write_policy(POLICY), state="memory") as gate:
        yield gate
