version: 1
tools:
  issue_refund:
    schema:
      type: object
      required: [order_id, item, amount, currency]
      properties:
        order_id: {type: string, pattern: "^[0-9]{5}$"}
        item: {type: string, minLength: 1}
        amount: {type: number, exclusiveMinimum: 0, maximum: 149}
        currency: {enum: [USD]}
    grants: [refund]
    rules:
      - name: own-order
        require: args.order_id in caller.claims.orders
      - name: small
        require: args.amount <= 100
