# The agent writes its own SQL, and may use it only to refund an order up to that order's total.
version: 1
name: example-sql

facts:
  order: {from: get_order, key: result.id}

tools:
  get_order:
    schema: {required: [id], properties: {id: {type: string}}}
  execute_sql:
    schema: {required: [sql], properties: {sql: {type: string}}}
    let:
      statements: sql(args.sql)
      s: statements[0]
      is_refund: |
        size(statements) == 1 && s.kind == "update" && s.tables == ["orders"] &&
        s.functions == [] && s.set.all(column, column == "refund_amount") && has(s.where.id)
    rules:
      - name: one-refund
        require: is_refund
        message: "Send one statement: UPDATE orders SET refund_amount = AMOUNT WHERE id = 'ID'."
      - name: within-total
        when: is_refund
        require: s.set.refund_amount >= 0 && s.set.refund_amount <= facts.order[s.where.id].total
        message: A refund cannot be more than the order's total.
