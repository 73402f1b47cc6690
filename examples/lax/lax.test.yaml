policy: tollbar.yaml
caller: {agent: support, user: cust_402}
tests:
  - name: one large refund is refused, and eight small ones that add up to more are not
    steps:
      - {call: issue_refund, arguments: {order_id: "99281", amount: 149}, expect: {decision: deny, rule: small-refunds}}
      - {call: issue_refund, arguments: {order_id: "99281", amount: 20}, repeat: 8, expect: allow}
