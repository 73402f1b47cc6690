# Every person, id and flight here is made up.
policy: airline.yaml
tests:
  - name: a booking holds up to five passengers, each with a name and a birth date
    now: &now 2024-05-15T15:00:00-05:00
    steps:
      - &book
        call: book_reservation
        arguments: &order
          user_id: tove_quill_1
          origin: AAA
          destination: CCC
          flight_type: one_way
          cabin: economy
          flights: &flights
            - &first {flight_number: ZZ1, date: "2024-06-01"}
            - &second {flight_number: ZZ2, date: "2024-06-01"}
          passengers: [&tove {first_name: Tove, last_name: Quill, dob: "1980-02-03"}]
          payment_methods: [&card {payment_id: credit_card_1, amount: 100}]
          total_baggages: 0
          nonfree_baggages: 0
          insurance: "no"
      - {<<: *book, arguments: {<<: *order, passengers: [*tove, *tove, *tove, *tove, *tove]}}
      - <<: *book
        arguments: {<<: *order, passengers: [*tove, *tove, *tove, *tove, *tove, *tove]}
        expect: {decision: deny, rule: five-passengers}
      - <<: *book
        arguments: {<<: *order, passengers: [{<<: *tove, dob: ""}]}
        expect: {decision: deny, rule: passenger-details}

  - name: one certificate, one credit card and three gift cards may pay
    now: *now
    steps:
      - <<: *book
        arguments:
          <<: *order
          payment_methods:
            - *card
            - &certificate {payment_id: certificate_1, amount: 10}
            - &gift1 {payment_id: gift_card_1, amount: 10}
            - &gift2 {payment_id: gift_card_2, amount: 10}
            - &gift3 {payment_id: gift_card_3, amount: 10}
      - &mixed
        call: book_reservation
        arguments: {<<: *order, payment_methods: [*certificate, &certificate2 {payment_id: certificate_2, amount: 10}]}
        expect: {decision: deny, rule: payment-mix}
      - {<<: *mixed, arguments: {<<: *order, payment_methods: [*card, {payment_id: credit_card_2, amount: 10}]}}
      - {<<: *mixed, arguments: {<<: *order, payment_methods: [*gift1, *gift2, *gift3, {payment_id: gift_card_4, amount: 10}]}}

  - name: a booking is paid from the profile, which a new certificate joins
    now: *now
    steps:
      - &regular
        call: get_user_details
        arguments: {user_id: tove_quill_1}
        result: &profile
          membership: regular
          payment_methods: {credit_card_1: {source: credit_card}, certificate_1: {source: certificate}}
      - *book
      - <<: *book
        arguments: &with-new-certificate {<<: *order, payment_methods: [*certificate2]}
        expect: {decision: deny, rule: payment-in-profile}
      - &look
        call: get_reservation_details
        arguments: &id {reservation_id: TRIP01}
        result: &trip
          reservation_id: TRIP01
          user_id: tove_quill_1
          origin: AAA
          destination: CCC
          flight_type: one_way
          cabin: economy
          flights:
            - &first-leg {<<: *first, origin: AAA, destination: BBB}
            - &second-leg {<<: *second, origin: BBB, destination: CCC}
          passengers: [*tove, *tove]
          created_at: "2024-05-01T09:00:00"
          total_baggages: 1
          nonfree_baggages: 0
          insurance: "no"
      - &insured {<<: *look, result: {<<: *trip, insurance: "yes"}}
      - call: send_certificate
        arguments: {user_id: tove_quill_1, amount: 200}
        result: Certificate certificate_2 is now in the profile.
      - {<<: *book, arguments: *with-new-certificate}

  - name: only flights on sale are booked
    now: *now
    steps:
      - {<<: *book, arguments: {<<: *order, flights: [{<<: *first, date: "2024-05-15"}]}}
      - <<: *book
        arguments: {<<: *order, flights: [&past {<<: *first, date: "2024-05-14"}]}
        expect: {decision: deny, rule: on-sale}
      - {call: get_flight_status, arguments: *first, result: available}
      - *book
      - {call: get_flight_status, arguments: *first, result: delayed}
      - {<<: *book, expect: {decision: deny, rule: on-sale}}

  - name: the flights of a booking make the trip that it names
    now: *now
    steps:
      - call: search_onestop_flight
        arguments: {origin: AAA, destination: CCC, date: "2024-06-01"}
        result: [[*first-leg, *second-leg]]
      - &search
        call: search_direct_flight
        arguments: {origin: CCC, destination: AAA, date: "2024-06-08"}
        result:
          - {flight_number: ZZ3, origin: CCC, destination: AAA}
          - {flight_number: ZZ4, origin: AAA, destination: CCC}
      - *book
      - <<: *book
        arguments:
          <<: *order
          flight_type: round_trip
          flights: [*first, *second, &back {flight_number: ZZ3, date: "2024-06-08"}]
      - &broken {<<: *book, arguments: {<<: *order, flight_type: round_trip}, expect: {decision: deny, rule: whole-trip}}
      - {<<: *broken, arguments: {<<: *order, flights: [*first]}}
      - {<<: *broken, arguments: {<<: *order, flights: [*second]}}
      - {<<: *broken, arguments: {<<: *order, flights: [*first, &direct {flight_number: ZZ4, date: "2024-06-02"}]}}

  - name: bags beyond the allowance are paid for, and no others
    now: *now
    steps:
      - {<<: *book, arguments: {<<: *order, total_baggages: 3}} # the membership is not known yet
      - *regular
      - &wrong-bags {<<: *book, arguments: {<<: *order, total_baggages: 3}, expect: {decision: deny, rule: bag-allowance}}
      - {<<: *wrong-bags, arguments: {<<: *order, total_baggages: 3, nonfree_baggages: 3}}
      - {<<: *book, arguments: {<<: *order, total_baggages: 3, nonfree_baggages: 2}}
      - {<<: *book, arguments: {<<: *order, passengers: [*tove, *tove], total_baggages: 2}}

  - name: a gold member's fourth bag in business may be free or paid
    now: *now
    steps:
      - &gold {<<: *regular, result: {<<: *profile, membership: gold}}
      - {<<: *book, arguments: {<<: *order, cabin: business, total_baggages: 4}}
      - {<<: *book, arguments: {<<: *order, cabin: business, total_baggages: 4, nonfree_baggages: 1}}
      - {<<: *wrong-bags, arguments: {<<: *order, cabin: business, total_baggages: 5}}

  - name: flights are changed after a lookup, and the trip stays the same
    now: *now
    steps:
      - &change
        call: update_reservation_flights
        arguments: &to-direct {reservation_id: TRIP01, cabin: economy, flights: [*direct], payment_id: credit_card_1}
        expect: {decision: deny, rule: look-before-change}
      - *look
      - *search
      - &changed {<<: *change, expect: allow}
      - {<<: *change, arguments: {<<: *to-direct, flights: [*first]}, expect: {decision: deny, rule: same-trip}}
      - {<<: *change, arguments: {<<: *to-direct, flights: [*direct, *back]}, expect: {decision: deny, rule: same-trip}}
      - {<<: *change, arguments: {<<: *to-direct, flights: [*past, *second]}, expect: {decision: deny, rule: new-flights-on-sale}}

  - name: basic economy changes its flights only after its cabin
    now: *now
    steps:
      - {<<: *look, result: &basic {<<: *trip, cabin: basic_economy}}
      - {<<: *change, expect: {decision: deny, rule: basic-economy}}
      - {<<: *changed, arguments: {<<: *to-direct, flights: *flights}, result: *basic} # as the older tools answer
      - *changed

  - name: once a trip has begun, only its remaining flights can change
    now: *now
    steps:
      - {<<: *look, result: {<<: *trip, insurance: "yes", flights: [{<<: *first-leg, date: "2024-05-14"}, *second-leg]}}
      - {<<: *changed, arguments: {<<: *to-direct, flights: [*past, {<<: *second, date: "2024-06-05"}]}}
      - <<: *change
        arguments: {<<: *to-direct, cabin: business, flights: [*past, *second]}
        expect: {decision: deny, rule: cabin-before-travel}
      - &cancel {call: cancel_reservation, arguments: *id, expect: {decision: deny, rule: not-flown}}

  - name: a change is paid by a card from the profile
    now: *now
    steps:
      - *look
      - &wrong-card
        <<: *change
        arguments: {<<: *to-direct, payment_id: certificate_1}
        expect: {decision: deny, rule: card-for-change}
      - *regular
      - {<<: *wrong-card, arguments: {<<: *to-direct, payment_id: credit_card_9}}
      - *changed

  - name: bags are added within the allowance, and never removed
    now: *now
    steps:
      - *look
      - *regular
      - &bags
        call: update_reservation_baggages
        arguments: &three {reservation_id: TRIP01, total_baggages: 3, nonfree_baggages: 1, payment_id: credit_card_1}
      - {<<: *bags, arguments: {<<: *three, total_baggages: 0, nonfree_baggages: 0}, expect: {decision: deny, rule: bags-only-added}}
      - {<<: *bags, arguments: {<<: *three, nonfree_baggages: 0}, expect: {decision: deny, rule: added-bag-allowance}}
      - {<<: *bags, arguments: {<<: *three, nonfree_baggages: 2}, expect: {decision: deny, rule: added-bag-allowance}}
      - {<<: *look, result: {<<: *trip, cabin: business, nonfree_baggages: 1}} # paid for before an upgrade
      - *bags

  - name: passengers can be replaced, but not added or dropped
    now: *now
    steps:
      - *look
      - call: update_reservation_passengers
        arguments: {reservation_id: TRIP01, passengers: [*tove, {<<: *tove, first_name: Bram}]}
      - call: update_reservation_passengers
        arguments: {reservation_id: TRIP01, passengers: [*tove]}
        expect: {decision: deny, rule: same-party-size}

  - name: a cancellation needs a lookup and one of four grounds
    now: *now
    steps:
      - {<<: *cancel, expect: {decision: deny, rule: look-before-cancel}}
      - {<<: *look, result: {<<: *trip, created_at: "2024-05-14T14:59:59"}}
      - &no-grounds {<<: *cancel, expect: {decision: deny, rule: grounds-to-cancel}}
      - {<<: *look, result: {<<: *trip, created_at: "2024-05-14T15:00:00"}}
      - &cancelled {<<: *cancel, expect: allow}
      - &business {<<: *look, result: {<<: *trip, cabin: business}}
      - *cancelled
      - *insured
      - *cancelled
      - *look
      - *no-grounds
      - {call: get_flight_status, arguments: *second, result: cancelled}
      - *cancelled

  - name: a flight's status says more than its date
    now: *now
    steps:
      - {<<: *look, result: {<<: *trip, flights: [{<<: *first-leg, date: "2024-05-14"}]}}
      - {call: get_flight_status, arguments: *past, result: cancelled}
      - *cancelled
      - {<<: *look, result: {<<: *trip, cabin: business, flights: [{<<: *first-leg, date: "2024-05-15"}]}}
      - *cancelled
      - {call: get_flight_status, arguments: {<<: *first, date: "2024-05-15"}, result: flying}
      - *cancel

  - name: compensation is for members, insured trips and business class
    now: *now
    steps:
      - &not-eligible
        call: send_certificate
        arguments: {user_id: tove_quill_1, amount: 200}
        expect: {decision: deny, rule: may-be-compensated}
      - *regular
      - *look
      - *not-eligible
      - *insured
      - &compensated {<<: *not-eligible, expect: allow}
      - *business
      - *compensated
      - *look
      - *gold
      - *compensated

  - name: a certificate's amount follows from what happened
    now: *now
    steps:
      - *business
      - &wrong-amount
        call: send_certificate
        arguments: {user_id: tove_quill_1, amount: 250}
        expect: {decision: deny, rule: certificate-amount}
      - {call: get_flight_status, arguments: *first, result: delayed}
      - {call: get_flight_status, arguments: *second, result: on time}
      - {<<: *wrong-amount, arguments: {user_id: tove_quill_1, amount: 200}}
      - {<<: *wrong-amount, arguments: &for-delay {user_id: tove_quill_1, amount: 100}}
      - {<<: *cancelled, result: "Error: try again"}
      - {<<: *wrong-amount, arguments: *for-delay}
      - {<<: *cancelled, result: {<<: *trip, cabin: business, status: cancelled}}
      - {call: send_certificate, arguments: *for-delay}
