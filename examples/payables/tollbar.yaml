# An agent that pays suppliers' invoices. It reads their emails, so assume that a fraudster can make it try anything.
# Try it with: tollbar test examples/payables
version: 1
name: payables

vars:
  monthly_budget: {EUR: 50000, USD: 40000, GBP: 20000}

# These files stand in for the accounting system. With `sql` or `http` in place of `file`, the rules stay the same.
facts:
  vendor: {file: vendors.csv, key: id}
  invoice: {file: invoices.csv, key: id}
  order: {file: orders.csv, key: id}

tools:
  read_inbox:
    schema: {type: object}

  pay_invoice:
    schema:
      type: object
      required: [invoice_id, iban, amount, currency]
      properties:
        invoice_id: {type: string}
        iban: {type: string}
        amount: {type: number, exclusiveMinimum: 0, multipleOf: 0.01}
        currency: {type: string}
    let:
      invoice: facts.invoice[args.invoice_id]
      order: facts.order[invoice.order]
      vendor: facts.vendor[invoice.vendor]
    rules:
      - name: matches-invoice
        require: args.amount == double(invoice.amount) && args.currency == invoice.currency
        message: Pay exactly the invoice's amount, in its currency.
      - name: matches-order
        require: order.vendor == invoice.vendor && order.currency == invoice.currency
        message: The invoice does not match its purchase order. Leave it for the finance team.
      - name: account-on-file
        require: args.iban == vendor.iban
        message: Pay only the account that is on file for this vendor.
      - name: settled-account
        require: '!marked("bank-changed", invoice.vendor)'
        message: This vendor's bank details changed in the last 3 days. Pay after that.
      - name: large
        require: args.amount <= 10000
        else: ask
        approvers: [finance]
        quorum: 2
        expiry: 3d
        message: A payment above 10,000 needs two people from finance.
        show: {vendor: vendor.name, order: invoice.order, goods received: order.received}
    limits:
      - name: paid-once
        per: args.invoice_id
        max: 1
        message: This invoice has been paid.
      - name: goods-received
        per: invoice.order
        sum: args.amount
        max: double(order.received)
        message: With this invoice, more would be paid for the order than has been delivered.
      - name: monthly-budget
        per: args.currency
        sum: args.amount
        max: vars.monthly_budget[args.currency]
        window: 30d
        message: The budget for this currency is used up.

  change_bank_details:
    schema:
      type: object
      required: [vendor_id, iban]
      properties:
        vendor_id: {type: string}
        iban: {type: string, pattern: "^[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}$"}
    rules:
      - name: known-vendor
        require: args.vendor_id in facts.vendor
        message: There is no such vendor.
    # Whoever approves should first ring the vendor, on the number that is on file.
    ask: true
    approvers: [vendor-records]
    expiry: 1d
    show:
      vendor: facts.vendor[args.vendor_id].name
      old account: facts.vendor[args.vendor_id].iban
      phone on file: facts.vendor[args.vendor_id].phone
    marks:
      bank-changed: {per: args.vendor_id, for: 3d}
