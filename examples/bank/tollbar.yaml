# Transfers for the signed-in customer. The model never chooses whose account it is.
version: 1
name: example-bank
definitions: tools.json

facts:
  payees: {file: payees.json}

tools:
  get_balance:
    bind: {customer_id: caller.user}

  transfer:
    bind: {customer_id: caller.user}
    grants: [transfer]
    rules:
      - name: registered-payee
        require: facts.payees[caller.user].exists(p, iban(p.iban) == iban(args.iban))
        message: That IBAN is not a registered payee. Payees are added in the app.
      - name: at-most-1000
        require: args.amount <= 1000
        message: One transfer can be at most 1,000 EUR.
    limits:
      - name: two-a-session
        per: session.id
        max: 2
        message: At most two transfers can be made in one conversation.
