# The written policy of the τ-bench retail agent, as rules. Its two versions
# agree on everything below.
#
# Every fact comes from a tool result in the conversation. A rule demands a
# lookup only where the written policy tells the agent to check. Elsewhere it
# judges by what has been looked up so far.
version: 1
name: tau-retail
error: text.startsWith("Error")

facts:
  identified:
    from: ["find_user_id_by_*"]
    key: text
  # Whose profile has been opened or whose order has been changed.
  served:
    from: [get_user_details, "modify_*", cancel_pending_order, "*_delivered_order_items"]
    key: 'has(args.user_id) ? args.user_id : result.user_id'
    value: "true"
  user:
    from: [get_user_details]
    key: args.user_id
  order:
    from: [get_order_details, "modify_pending_order_*", cancel_pending_order, "*_delivered_order_items"]
    key: result.order_id
  product:
    from: [get_product_details]
    key: result.product_id
  # Gift card balances, forgotten as soon as a call may have moved money.
  balances:
    from: [get_user_details, cancel_pending_order, modify_pending_order_items, modify_pending_order_payment]
    value: >-
      tool != "get_user_details" ? {} :
      result.payment_methods.transformMap(id, method, method.source == "gift_card", method.balance)

let:
  known: args.order_id in facts.order
  order: facts.order[args.order_id]
  owner: 'tool in ["get_user_details", "modify_user_address"] ? args.user_id : order.user_id'
  balance: facts.?balances[?args.payment_method_id]

  # For a swap of items: the order's lines that go, and the variant that replaces each.
  in_order: >-
    args.item_ids.all(id,
      size(args.item_ids.filter(other, other == id)) <= size(order.items.filter(line, line.item_id == id)))
  paired: size(args.item_ids) == size(args.new_item_ids)
  lines: args.item_ids.map(id, order.items.filter(line, line.item_id == id)[0])
  offers: lines.transformList(i, line, facts.product[?line.product_id].variants[?args.new_item_ids[i]])

rules:
  # Nothing about an account is read or changed until the customer has been
  # found by email, or by name and zip code. A user id alone is not enough.
  - name: identify-first
    tools: [get_user_details, get_order_details, "modify_*", cancel_pending_order, "*_delivered_order_items"]
    require: size(facts.identified) > 0
    message: Identify the customer first, with find_user_id_by_email or find_user_id_by_name_zip.

  # An order's status must be checked before any action on it.
  - name: look-first
    tools: ["modify_pending_order_*", cancel_pending_order, "*_delivered_order_items"]
    require: known
    message: Call get_order_details for this order first, and check its status.

  # A conversation serves one customer, and nobody else's account or orders.
  - name: one-customer
    tools: [get_user_details, "modify_*", cancel_pending_order, "*_delivered_order_items"]
    when: size(facts.identified) > 0 && (tool in ["get_user_details", "modify_user_address"] || known)
    require: owner in facts.identified && (size(facts.served) == 0 || owner in facts.served)
    message: That belongs to another customer. You can help only the one identified at the start.

  # Only a pending order can be cancelled or modified. A change of items ends
  # that status, so nothing can follow it.
  - name: still-pending
    tools: ["modify_pending_order_*", cancel_pending_order]
    when: known
    require: order.status == "pending"
    message: Only an order whose status is exactly "pending" can be modified or cancelled. After a change of items it is final.

  # Only a delivered order can be returned or exchanged. Either ends that
  # status, so it happens once.
  - name: delivered
    tools: ["*_delivered_order_items"]
    when: known
    require: order.status == "delivered"
    message: Only an order whose status is "delivered" can be returned or exchanged, and only once.

  # What is returned, exchanged or modified must be items of that order.
  - name: items-in-order
    tools: ["*_order_items"]
    when: known
    require: size(args.item_ids) > 0 && in_order
    message: List item ids from this order, each no more often than it was bought. They are not product ids.

  # Each item is swapped for one with different options.
  - name: different-item
    tools: &swaps [modify_pending_order_items, exchange_delivered_order_items]
    require: paired && args.item_ids.all(i, id, id != args.new_item_ids[i])
    message: Give one new item for each old one, in the same order. Leave out items that do not change.

  # The new item must be an available variant of the same product.
  - name: same-product
    tools: *swaps
    when: known && in_order && paired
    require: >-
      lines.all(i, line,
        !(line.product_id in facts.product) || offers[i].hasValue() && offers[i].value().available)
    message: Each new item must be an available variant of the same product as the item that it replaces.

  # A gift card must hold enough to pay the difference in price.
  - name: gift-card-covers-difference
    tools: *swaps
    when: known && in_order && paired && balance.hasValue() && offers.all(offer, offer.hasValue())
    require: sum(offers.map(offer, offer.value().price)) - sum(lines.map(line, line.price)) <= balance.value()
    message: That gift card cannot cover the price difference. Ask for another payment method.

  # Money moves only through the payment methods that the profile holds.
  - name: payment-in-profile
    tools: ["*_order_items", modify_pending_order_payment]
    when: known && order.user_id in facts.user
    require: >-
      args.payment_method_id in facts.user[order.user_id].payment_methods ||
      order.payment_history.exists(p, p.payment_method_id == args.payment_method_id)
    message: Use a payment method from the customer's profile, by the id that get_user_details gives.

tools:
  calculate: {}
  find_user_id_by_email: {}
  find_user_id_by_name_zip: {}
  get_product_details: {}
  get_user_details: {}
  list_all_product_types: {}
  transfer_to_human_agents: {}
  exchange_delivered_order_items: {}
  modify_pending_order_address: {}
  modify_pending_order_items: {}
  modify_user_address: {}
  # Only the older version of the benchmark has this one.
  think:
    schema:
      type: object
      properties: {thought: {type: string}}

  get_order_details:
    rules:
      # Other customers' orders are not to be read either.
      - name: own-order
        when: size(facts.user) > 0
        require: facts.user.exists(id, args.order_id in facts.user[id].orders)
        message: That is not one of this customer's orders. Use an id exactly as get_user_details lists it.

  cancel_pending_order:
    rules:
      # Just two reasons for cancelling are accepted.
      - name: cancel-reason
        require: args.reason in ["no longer needed", "ordered by mistake"]
        message: The reason must be "no longer needed" or "ordered by mistake", as the customer confirms.

  modify_pending_order_payment:
    let:
      paid: order.payment_history.filter(p, p.transaction_type == "payment")
      current: paid[size(paid) - 1]
    rules:
      # The new payment method must differ from the one that paid.
      - name: different-payment
        when: known
        require: args.payment_method_id != current.payment_method_id
        message: The order is already paid with that method.
      # A gift card must hold enough to pay for the whole order.
      - name: gift-card-covers-order
        when: known && balance.hasValue()
        require: current.amount <= balance.value()
        message: That gift card cannot cover the order's total. Ask for another payment method.

  return_delivered_order_items:
    rules:
      # A refund goes back the way it was paid, or to a gift card.
      - name: refund-method
        when: known
        require: >-
          args.payment_method_id.startsWith("gift_card") ||
          order.payment_history.exists(p, p.payment_method_id == args.payment_method_id)
        message: A refund must go to the order's original payment method or to one of the customer's gift cards.
