version: 1
name: parity
definitions: tools.json
models:
  scripted: {url: "${MODEL_URL}", retries: 0} # so that each request has one call
screen:
  arguments: {secrets: deny, cards: redact}
facts:
  order: {from: verify_order, key: result.order_id}
tools:
  verify_order: {}
  issue_refund:
    bind: {customer: caller.user}
    grants: [refund]
    let:
      order: facts.order[args.order_id]
    rules:
      - {name: own-order, require: order.customer == args.customer}
    limits:
      - {name: order-total, sum: args.amount, per: args.order_id, max: order.total}
      - {name: over-30, sum: args.amount, per: args.order_id, max: 30.3, else: ask}
  save_note:
    rules:
      - {name: exact, when: has(args.n), require: args.n != 9007199254740992 && args.n != 0.3}
  # The generator calls none of these.
  close_account: {ask: true, approvers: [user]}
  undefined: {}
  unoffered: {schema: true}
