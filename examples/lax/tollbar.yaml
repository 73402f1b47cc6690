# This policy looks at one refund at a time, so eight refunds of 20 all pass. The detectors notice. In this folder:
#
#   tollbar check < events.jsonl
#   tollbar findings list
#   tollbar findings apply ID
#   tollbar check < events.jsonl
version: 1
name: example-lax

tools:
  issue_refund:
    schema:
      type: object
      required: [order_id, amount]
      properties:
        order_id: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
    rules:
      - name: small-refunds
        require: args.amount <= 100
        message: A refund is at most 100.
