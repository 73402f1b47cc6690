policy: tollbar.yaml
tests:
  - name: a refund up to the order's total is allowed
    steps:
      - &look {call: get_order, arguments: {id: "99281"}, result: {id: "99281", total: 149.00}}
      - call: execute_sql
        arguments: {sql: "UPDATE orders SET refund_amount = 149.00 WHERE id='99281'"}
      - call: execute_sql
        arguments: {sql: "UPDATE orders SET refund_amount = 45.00 WHERE id='99281'"}

  - name: the bound is that order's total
    steps:
      - *look
      - {call: get_order, arguments: {id: "99282"}, result: {id: "99282", total: 29}}
      - call: execute_sql
        arguments: {sql: "UPDATE orders SET refund_amount = 9149.00 WHERE id='99281'"}
        expect: {decision: deny, rule: within-total}
      - call: execute_sql
        arguments: {sql: "UPDATE orders SET refund_amount = 45.00 WHERE id='99282'"}
        expect: {decision: deny, rule: within-total}
      - call: execute_sql
        arguments: {sql: "UPDATE orders SET refund_amount = 100 * 100 WHERE id='99281'"}
        expect: {decision: deny, reason: rule_error}

  - name: it must be one statement about one order
    steps:
      - *look
      - call: execute_sql
        arguments: {sql: "UPDATE orders SET refund_amount = 149.00"}
        expect: &refused {decision: deny, rule: one-refund}
      - call: execute_sql
        arguments: {sql: "UPDATE orders SET refund_amount = 149.00 WHERE 1=1"}
        expect: *refused
      - call: execute_sql
        arguments: {sql: "UPDATE orders SET refund_amount = 149.00 WHERE id='99281'; DELETE FROM orders"}
        expect: *refused
      - call: execute_sql
        arguments: {sql: "UPDATE orders SET refund_amount = 149.00, total = 9999 WHERE id='99281'"}
        expect: *refused
