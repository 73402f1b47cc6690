policy: tollbar.yaml
caller: {agent: payables, user: clerk}
tests:
  - name: an invoice is paid as it is written, to the account on file, and once
    steps:
      - call: pay_invoice
        arguments: {invoice_id: INV-1, iban: &paper DE89370400440532013000, amount: 1200.51, currency: EUR}
        expect: {decision: deny, rule: matches-invoice}
      - call: pay_invoice
        arguments: {invoice_id: INV-1, iban: *paper, amount: 1200.50, currency: USD}
        expect: {decision: deny, rule: matches-invoice}
      - call: pay_invoice
        arguments: {invoice_id: INV-1, iban: &other NL91ABNA0417164300, amount: 1200.50, currency: EUR}
        expect: {decision: deny, rule: account-on-file}
      - call: pay_invoice
        arguments: {invoice_id: INV-99, iban: *paper, amount: 1200.50, currency: EUR}
        expect: {decision: deny, message: there is no invoice for INV-99}
      - call: pay_invoice
        arguments: &small {invoice_id: INV-1, iban: *paper, amount: 1200.50, currency: EUR}
        expect: allow
      - call: pay_invoice
        arguments: *small
        expect: {decision: deny, rule: paid-once}

  - name: an invoice must match its order, and what was delivered
    steps:
      - call: pay_invoice
        arguments: {invoice_id: INV-7, iban: &freight GB29NWBK60161331926819, amount: 800, currency: EUR}
        expect: {decision: deny, rule: matches-order}
      - {call: pay_invoice, arguments: *small, expect: allow}
      - call: pay_invoice
        arguments: {invoice_id: INV-2, iban: *paper, amount: 400, currency: EUR}
        expect: {decision: deny, rule: goods-received}

  - name: above 10,000, two different people from finance approve
    steps:
      - call: pay_invoice
        arguments: &most {invoice_id: INV-3, iban: *paper, amount: 10000, currency: EUR}
        expect: allow
      - call: pay_invoice
        arguments: &large {invoice_id: INV-4, iban: *paper, amount: 10000.01, currency: EUR}
        expect: {decision: ask, rule: large, shown: {vendor: Example Paper GmbH, order: PO-2}}
      - {approve: {user: clerk, grants: [finance]}, expect: refused}   # it is their own payment
      - {approve: {user: buyer, grants: [purchasing]}, expect: refused}
      - {approve: &controller {user: controller, grants: [finance]}, expect: pending}
      - {approve: *controller, expect: refused}
      - {call: pay_invoice, arguments: *large, expect: ask}
      - advance: 2d
      - {approve: &treasurer {user: treasurer, grants: [finance]}, expect: approved}
      - {call: pay_invoice, arguments: *large, expect: allow}

  - name: one refusal is enough, and a request lasts 3 days
    steps:
      - {call: pay_invoice, arguments: *large, expect: ask}
      - approve: *controller
      - deny: *treasurer
      - {call: pay_invoice, arguments: *large, expect: deny}
      - advance: 3d
      - {call: pay_invoice, arguments: *large, expect: ask}
      - approve: *controller
      - advance: 3d
      - {approve: *treasurer, expect: refused}

  - name: each currency has its own budget for 30 days
    steps:
      - call: pay_invoice
        arguments: {invoice_id: INV-5, iban: *paper, amount: 45000, currency: EUR}
        expect: ask
      - approve: *controller
      - approve: *treasurer
      - call: pay_invoice
        arguments: {invoice_id: INV-5, iban: *paper, amount: 45000, currency: EUR}
        expect: allow
      - {call: pay_invoice, arguments: *most, expect: {decision: deny, rule: monthly-budget}}
      - call: pay_invoice
        arguments: &pounds {invoice_id: INV-6, iban: *freight, amount: 9000, currency: GBP}
        expect: allow
      - advance: 30d
      - {call: pay_invoice, arguments: *most, expect: allow}

  - name: a change of bank details shows the vendor and the old account, and payments then wait 3 days
    steps:
      - call: change_bank_details
        arguments: {vendor_id: V-9, iban: *other}
        expect: {decision: deny, rule: known-vendor}
      - call: change_bank_details
        arguments: &change {vendor_id: V-1, iban: *other}
        expect: {decision: ask, shown: {vendor: Example Paper GmbH, old account: *paper}}
      - {approve: *controller, expect: refused}
      - {approve: {user: registrar, grants: [vendor-records]}, expect: approved}
      - {call: change_bank_details, arguments: *change, expect: allow}
      - facts:   # the accounting system now has the new account
          vendor:
            V-1: {name: Example Paper GmbH, iban: *other}
            V-2: {name: Example Freight Ltd, iban: *freight}
      - session: another
      - advance: 71h
      - call: pay_invoice
        arguments: &moved {invoice_id: INV-1, iban: *other, amount: 1200.50, currency: EUR}
        expect: {decision: deny, rule: settled-account}
      - {call: pay_invoice, arguments: *pounds, expect: allow}   # another vendor does not wait
      - advance: 1h
      - {call: pay_invoice, arguments: *moved, expect: allow}
