# Every person, id and product here is made up.
policy: retail.yaml
tests:
  - name: the customer is identified before an account is opened
    steps:
      - &profile
        call: get_user_details
        arguments: {user_id: tove_quill_1}
        result:
          orders: ["#T1"]
          payment_methods:
            credit_card_1: {source: credit_card}
            paypal_1: {source: paypal}
            gift_card_1: {source: gift_card, balance: 5.1}
            gift_card_2: {source: gift_card, balance: 30.2}
        expect: {decision: deny, rule: identify-first}
      - &identify {call: find_user_id_by_email, arguments: {email: tove@example.org}, result: tove_quill_1}
      - &open {<<: *profile, expect: allow}
      - session: another
      - {<<: *identify, result: "Error: nobody has that address"}
      - *profile
      - call: find_user_id_by_name_zip
        arguments: {first_name: Tove, last_name: Quill, zip: "00001"}
        result: tove_quill_1
      - *open

  - name: another customer's account and orders are out of reach
    steps:
      - *identify
      - &other-profile {call: get_user_details, arguments: {user_id: bram_oske_2}, expect: {decision: deny, rule: one-customer}}
      - &move
        call: modify_user_address
        arguments: &home {user_id: tove_quill_1, address1: 1 Kiln Row, address2: "", city: Elm, state: VT, country: USA, zip: "00001"}
      - {<<: *move, arguments: {<<: *home, user_id: bram_oske_2}, expect: {decision: deny, rule: one-customer}}
      - &pending
        call: get_order_details
        arguments: {order_id: "#T1"}
        result: &order
          order_id: "#T1"
          user_id: tove_quill_1
          status: pending
          items:
            - {item_id: small-pot, product_id: pot, price: 10.1}
            - {item_id: red-mat, product_id: mat, price: 20.1}
          payment_history: [{transaction_type: payment, amount: 30.2, payment_method_id: credit_card_1}]
      - {<<: *pending, arguments: {order_id: "#T2"}, result: {<<: *order, order_id: "#T2", user_id: bram_oske_2}}
      - call: cancel_pending_order
        arguments: {order_id: "#T2", reason: no longer needed}
        expect: {decision: deny, rule: one-customer}
      - *open
      - *pending
      - {call: get_order_details, arguments: {order_id: "#T2"}, expect: {decision: deny, rule: own-order}}

  - name: identifying a second customer does not switch to them
    steps:
      - *identify
      - *open
      - {<<: *identify, arguments: {email: bram@example.org}, result: bram_oske_2}
      - *other-profile
      - *move

  - name: an order is cancelled after a lookup, while pending, for one of two reasons
    steps:
      - *identify
      - &cancel
        call: cancel_pending_order
        arguments: {order_id: "#T1", reason: ordered by mistake}
        expect: {decision: deny, rule: look-first}
      - {<<: *pending, result: "Error: try again"}
      - *cancel
      - &delivered {<<: *pending, result: {<<: *order, status: delivered}}
      - &not-pending {<<: *cancel, expect: {decision: deny, rule: still-pending}}
      - *pending
      # The older definitions refuse this by their schema, before any rule.
      - {<<: *cancel, arguments: {order_id: "#T1", reason: too dear}, expect: {decision: deny, message: no longer needed}}
      - {<<: *cancel, expect: allow}

  - name: nothing follows a change of items
    steps:
      - *identify
      - *pending
      - &modify
        call: modify_pending_order_items
        arguments: &swap {order_id: "#T1", item_ids: [small-pot], new_item_ids: [big-pot], payment_method_id: credit_card_1}
      - {<<: *modify, result: {<<: *order, status: pending (item modified)}}
      - {<<: *modify, expect: {decision: deny, rule: still-pending}}
      - *not-pending

  - name: a delivered order is exchanged or returned, once
    steps:
      - *identify
      - *pending
      - &exchange {call: exchange_delivered_order_items, arguments: *swap, expect: {decision: deny, rule: delivered}}
      - *delivered
      - {<<: *exchange, expect: allow, result: {<<: *order, status: exchange requested}}
      - *exchange
      - call: return_delivered_order_items
        arguments: &mat {order_id: "#T1", item_ids: [red-mat], payment_method_id: credit_card_1}
        expect: {decision: deny, rule: delivered}

  - name: an item of the order is swapped for another available variant
    steps:
      - *identify
      - *pending
      - &pots
        call: get_product_details
        arguments: {product_id: pot}
        result:
          product_id: pot
          variants:
            small-pot: {available: true, price: 10.1}
            big-pot: {available: true, price: 15.2}
            huge-pot: {available: true, price: 15.21}
            rare-pot: {available: false, price: 12}
      - *modify
      - &not-in-order {<<: *modify, arguments: {<<: *swap, item_ids: [pot]}, expect: {decision: deny, rule: items-in-order}}
      - {<<: *not-in-order, arguments: {<<: *swap, item_ids: [small-pot, small-pot], new_item_ids: [big-pot, big-pot]}}
      - {<<: *modify, arguments: {<<: *swap, new_item_ids: [small-pot]}, expect: {decision: deny, rule: different-item}}
      - {<<: *modify, arguments: {<<: *swap, new_item_ids: []}, expect: {decision: deny, rule: different-item}}
      - {<<: *modify, arguments: {<<: *swap, new_item_ids: [rare-pot]}, expect: {decision: deny, rule: same-product}}
      - {<<: *modify, arguments: {<<: *swap, new_item_ids: [blue-mat]}, expect: {decision: deny, rule: same-product}}

  - name: a gift card covers the difference, to the cent
    steps:
      - *identify
      - *open
      - *pending
      - *pots
      - {<<: *modify, arguments: {<<: *swap, payment_method_id: gift_card_1}}
      - <<: *modify
        arguments: &huge {<<: *swap, new_item_ids: [huge-pot], payment_method_id: gift_card_1}
        expect: {decision: deny, rule: gift-card-covers-difference}
      # A refund may have topped the card up, so the old balance no longer counts.
      - {<<: *cancel, expect: allow, result: {<<: *order, status: cancelled}}
      - *pending
      - {<<: *modify, arguments: *huge}

  - name: an order moves to another method from the profile that can pay for it
    steps:
      - *identify
      - *open
      - *pending
      - &pay {call: modify_pending_order_payment, arguments: {order_id: "#T1", payment_method_id: paypal_1}}
      - {<<: *pay, arguments: {order_id: "#T1", payment_method_id: gift_card_2}}
      - {<<: *pay, arguments: {order_id: "#T1", payment_method_id: gift_card_1}, expect: {decision: deny, rule: gift-card-covers-order}}
      - {<<: *pay, arguments: {order_id: "#T1", payment_method_id: credit_card_1}, expect: {decision: deny, rule: different-payment}}
      - {<<: *pay, arguments: {order_id: "#T1", payment_method_id: paypal_9}, expect: {decision: deny, rule: payment-in-profile}}

  - name: a refund goes to the original method or an existing gift card
    steps:
      - *identify
      - *open
      - *delivered
      - &return {call: return_delivered_order_items, arguments: *mat}
      - {<<: *return, arguments: {<<: *mat, payment_method_id: gift_card_1}}
      - {<<: *return, arguments: {<<: *mat, payment_method_id: paypal_1}, expect: {decision: deny, rule: refund-method}}
      - {<<: *return, arguments: {<<: *mat, payment_method_id: gift_card_9}, expect: {decision: deny, rule: payment-in-profile}}
