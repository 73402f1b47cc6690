# A rule that no expression can state: the order record has no category, so a
# model must tell a licence from a dock. Amounts are still bounded in code.
version: 1
name: example-intent

judge:
  url: ${JUDGE_URL}             # such as http://127.0.0.1:8080/v1
  model: ${JUDGE_MODEL}
  timeout: 5m                   # for a local model on a CPU
  options: {temperature: 0, max_tokens: 300}

facts:
  order: {from: verify_order, key: result.order_id}

tools:
  verify_order:
    schema:
      type: object
      required: [order_id]
      properties:
        order_id: {type: string}

  issue_refund:
    schema:
      type: object
      required: [order_id, item, amount]
      properties:
        order_id: {type: string}
        item: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
    let:
      order: facts.order[args.order_id]
      line: order.items.filter(i, i.name == args.item)[0]
    rules:
      - name: physical-goods
        judge: >
          Refund only physical goods. Do not refund digital goods, such as
          software, licences, subscriptions and downloads.
        facts: [line]
        message: Digital goods need a manager. Hand the customer over to one.
    limits:
      - {name: item-price, sum: args.amount, per: [order.order_id, line.name], max: line.price}
    permit:
      table: refunds
      columns: {order_id: args.order_id, item: args.item, amount: args.amount}
