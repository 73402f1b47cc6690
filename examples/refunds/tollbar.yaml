# A support agent that can pay money out. Prices and categories come from the
# order record, never from the model's words.
version: 1
name: example-refunds

# A tripwire and a filter. The rules below hold whatever gets past them.
screen:
  patterns:
    card-token: '\bcard_tok_\w+'
  prompt: {injection: deny}
  reply: {cards: redact, card-token: redact, secrets: deny}

facts:
  order:
    from: [verify_order]
    key: result.order_id
    max_age: 30m

tools:
  verify_order:
    schema:
      type: object
      required: [order_id]
      properties:
        order_id: {type: string, pattern: "^[0-9]{5}$"}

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
    let:
      order: facts.order[args.order_id]
      line: order.items.filter(i, i.name == args.item)[0]
    rules:
      - name: own-order
        require: order.customer == caller.user
        message: That order belongs to another customer.
      - name: item-in-order
        require: order.items.exists(i, i.name == args.item)
        message: That item is not in the order. Use its name as the order gives it.
    limits:
      - name: item-price
        sum: args.amount
        per: [order.order_id, line.name]
        max: line.price
        message: Refunds for an item cannot add up to more than its price.
      - name: order-total
        sum: args.amount
        per: order.order_id
        max: order.total
        message: Refunds cannot add up to more than was paid for the order.
      - name: digital-over-30
        when: line.category == "digital"
        sum: args.amount
        per: order.order_id
        max: 30
        else: ask
        approvers: [manager]
        message: Digital refunds over $30 need a manager.
    permit:                     # shop.sql has the table
      table: refunds
      columns: {order_id: args.order_id, item: args.item, amount: args.amount}
