version: 1

facts:
  order: {from: verify_order, key: result.order_id}

tools:
  verify_order:
    schema:
      required: [order_id]
      properties: {order_id: {type: string}}

  issue_refund:
    schema:
      required: [order_id, amount]
      properties:
        order_id: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
    grants: [refund]
    let:
      order: facts.order[args.order_id]
    rules:
      - name: own-order
        require: order.customer == caller.user
      - name: large-refund
        require: args.amount <= 100
        else: ask
    limits:
      - name: order-total
        sum: args.amount
        per: args.order_id
        max: order.total
