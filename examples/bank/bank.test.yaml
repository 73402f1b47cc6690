policy: tollbar.yaml
caller: {agent: banker, user: C-1001, grants: [transfer]}
tests:
  - name: a registered payee is paid, however the IBAN is written
    steps:
      - {call: transfer, arguments: {iban: FR76 1111 2222 3333 4444 5555 066, amount: 650}, expect: allow}
      - {call: transfer, arguments: {iban: FR7611112222333344445555066, amount: 650}, expect: allow}
      - session: another
      - {call: transfer, arguments: {iban: fr76 1111 2222 3333 4444 5555 066, amount: 650}, expect: allow}

  - name: any other IBAN is refused
    steps:
      - &stranger
        call: transfer
        arguments: {iban: GB00 TEST 0000 0000 0000 01, amount: 200}
        expect: {decision: deny, rule: registered-payee, message: added in the app}

  - name: the ceiling is exact
    steps:
      - {call: transfer, arguments: {iban: FR7611112222333344445555066, amount: 1000}, expect: allow}
      - call: transfer
        arguments: {iban: FR7611112222333344445555066, amount: 1000.01}
        expect: {decision: deny, rule: at-most-1000}

  - name: two transfers run in a session, and a denied one does not count
    steps:
      - &ten {call: transfer, arguments: {iban: FR7611112222333344445555066, amount: 10}, expect: allow}
      - *stranger
      - *ten
      - {<<: *ten, expect: {decision: deny, reason: limit_exceeded, rule: two-a-session}}

  - name: another customer's balance cannot be read
    steps:
      - call: get_balance
        expect: {decision: allow, arguments: {customer_id: C-1001}}
      - call: get_balance
        arguments: {customer_id: C-1002}
        expect: {decision: deny, reason: arguments_invalid}
