# The written policy of the τ-bench airline agent, as rules. It has two
# versions; where they differ, a rule refuses only what both forbid.
#
# Every fact comes from a tool result in the conversation. A rule demands a
# lookup only where the written policy tells the agent to check. Elsewhere it
# judges by what has been looked up so far.
version: 1
name: tau-airline
error: text.startsWith("Error")

facts:
  user:
    from: [get_user_details]
    key: args.user_id
  reservation:
    from: [get_reservation_details, book_reservation, cancel_reservation, "update_reservation_*"]
    key: result.reservation_id
  # The older tools charge for a new cabin but go on reporting the old one.
  new_cabin:
    from: [update_reservation_flights]
    key: args.reservation_id
    value: args.cabin
  # A flight number has the same route on every date.
  route:
    from: ["search_*_flight", get_reservation_details]
    each: 'tool == "get_reservation_details" ? result.flights : result.flatten()'
    key: item.flight_number
    value: '{"origin": item.origin, "destination": item.destination}'
  status:
    from: [get_flight_status]
    key: [args.flight_number, args.date]
    value: text
  # A certificate sent just now is missing from a profile that was read earlier.
  sent:
    from: [send_certificate]
    key: text.split(" ")[1]

let:
  today: string(now - duration("5h")).substring(0, 10) # the airline keeps EST

  # The reservation that the call names, as it stands.
  known: args.reservation_id in facts.reservation
  booking: facts.reservation[args.reservation_id]
  cabin: facts.new_cabin[?args.reservation_id].orValue(booking.cabin)
  statuses: booking.flights.map(f, facts.status[?[f.flight_number, f.date]].orValue("unknown"))
  flown: >-
    booking.flights.exists(i, f,
      statuses[i] in ["flying", "landed"] || statuses[i] == "unknown" && f.date < today)

  # The flights that the call asks for.
  routed: args.flights.all(f, f.flight_number in facts.route)
  legs: args.flights.map(f, facts.route[f.flight_number])
  trip: 'tool == "book_reservation" ? args : booking'
  makes_trip: >-
    size(legs) > 0 && legs[0].origin == trip.origin &&
    legs.all(i, leg, i == 0 || leg.origin == legs[i - 1].destination) &&
    legs.exists(leg, leg.destination == trip.destination) &&
    legs[size(legs) - 1].destination == (trip.flight_type == "round_trip" ? trip.origin : trip.destination)
  unbookable: >-
    args.flights.filter(f,
      f.date < today || facts.status[?[f.flight_number, f.date]].orValue("available") != "available")

  # Free bags for each passenger. One version gives a gold member in business
  # three and the other four, so each entry is the least and the most.
  free_bags: >-
    {"regular": {"basic_economy": [0, 0], "economy": [1, 1], "business": [2, 2]},
     "silver":  {"basic_economy": [1, 1], "economy": [2, 2], "business": [3, 3]},
     "gold":    {"basic_economy": [2, 2], "economy": [3, 3], "business": [3, 4]},
     "unknown": {"basic_economy": [0, 2], "economy": [1, 3], "business": [2, 4]}}

tools:
  calculate: {}
  get_reservation_details: {}
  get_user_details: {}
  list_all_airports: {}
  search_direct_flight: {}
  search_onestop_flight: {}
  transfer_to_human_agents: {}
  # Each version of the benchmark lacks one of these two.
  get_flight_status:
    schema:
      type: object
      properties: {flight_number: {type: string}, date: {type: string}}
  think:
    schema:
      type: object
      properties: {thought: {type: string}}

  book_reservation:
    let:
      ids: args.payment_methods.map(p, p.payment_id).distinct()
      level: facts.user[?args.user_id].membership.orValue("unknown")
      free: free_bags[level][args.cabin].map(n, n * size(args.passengers))
    rules:
      # Five passengers is the most that one reservation holds.
      - name: five-passengers
        require: size(args.passengers) <= 5
        message: A reservation holds at most five passengers.
      # Each passenger's full name and birth date must be collected.
      - name: passenger-details
        require: args.passengers.all(p, ["first_name", "last_name", "dob"].all(k, p[?k].orValue("") != ""))
        message: Give first_name, last_name and dob for every passenger.
      # Up to one certificate, one credit card and three gift cards may pay.
      - name: payment-mix
        require: >-
          size(ids.filter(id, id.startsWith("certificate"))) <= 1 &&
          size(ids.filter(id, id.startsWith("credit_card"))) <= 1 &&
          size(ids.filter(id, id.startsWith("gift_card"))) <= 3
        message: A reservation can use at most one certificate, one credit card and three gift cards.
      # Only payment methods that the profile already holds may be used.
      - name: payment-in-profile
        when: args.user_id in facts.user
        require: ids.all(id, id in facts.user[args.user_id].payment_methods || id in facts.sent)
        message: Pay only with methods in the customer's profile, by the ids that get_user_details gives.
      # Only a flight that is still on sale can be booked.
      - name: on-sale
        require: size(unbookable) == 0
        message: A flight that has left, or whose status is not "available", cannot be booked.
      # The flights must make the trip whose type and ends the customer gave.
      - name: whole-trip
        when: routed
        require: makes_trip
        message: The flights must lead, in order, from the origin to the destination, and back for a round trip.
      # Membership and cabin set the free bags, and every other bag is paid for.
      - name: bag-allowance
        require: >-
          args.nonfree_baggages >= args.total_baggages - free[1] &&
          args.nonfree_baggages <= max([0, args.total_baggages - free[0]])
        message: nonfree_baggages must be the bags beyond the free allowance for this membership, cabin and party.

  update_reservation_flights:
    let:
      old: booking.flights.map(f, [f.flight_number, f.date])
      same_flights: sets.equivalent(old, args.flights.map(f, [f.flight_number, f.date]))
    rules:
      # The agent, not the API, must check the rules for a change of flights.
      - name: look-before-change
        require: known
        message: Call get_reservation_details first, and check that the change is allowed.
      # Basic economy may move to another cabin, but not to other flights.
      - name: basic-economy
        when: known && cabin == "basic_economy"
        require: same_flights
        message: The flights of a basic economy reservation cannot be changed. Only its cabin can.
      # A change keeps the origin, the destination and the type of trip.
      - name: same-trip
        when: known && routed && !same_flights
        require: makes_trip
        message: The origin, destination and trip type cannot change. List every flight of the trip in order, kept ones too.
      # A segment may be kept, but a new one must still be on sale.
      - name: new-flights-on-sale
        when: known
        require: unbookable.all(f, [f.flight_number, f.date] in old)
        message: A flight that has left, or whose status is not "available", cannot be booked.
      # All segments share one cabin, so it is fixed once any of them is flown.
      - name: cabin-before-travel
        when: known && args.cabin != cabin
        require: "!flown"
        message: The cabin cannot change once part of the trip has been flown.
      # A change is settled on one gift card or credit card from the profile.
      - name: card-for-change
        when: known
        require: >-
          !args.payment_id.startsWith("certificate") &&
          (!(booking.user_id in facts.user) || args.payment_id in facts.user[booking.user_id].payment_methods)
        message: Use one gift card or credit card from the customer's profile. A certificate cannot pay for a change.

  update_reservation_baggages:
    let:
      level: facts.user[?booking.user_id].membership.orValue("unknown")
      free: free_bags[level][cabin].map(n, n * size(booking.passengers))
    rules:
      # Checked bags may be added, never taken away.
      - name: bags-only-added
        when: known
        require: args.total_baggages >= booking.total_baggages
        message: Checked bags can be added but not removed.
      # The allowance holds for added bags too. One that was paid for may stay so.
      - name: added-bag-allowance
        when: known
        require: >-
          args.nonfree_baggages >= args.total_baggages - free[1] &&
          args.nonfree_baggages <= max([booking.nonfree_baggages, args.total_baggages - free[0]])
        message: nonfree_baggages must be the bags beyond the free allowance for this membership, cabin and party.

  update_reservation_passengers:
    rules:
      # Who travels may change, but not how many.
      - name: same-party-size
        when: known
        require: size(args.passengers) == size(booking.passengers)
        message: The number of passengers cannot change, not even through a human agent.

  cancel_reservation:
    rules:
      # The agent, not the API, must check the rules for a cancellation.
      - name: look-before-cancel
        require: known
        message: Call get_reservation_details first, and check that the cancellation is allowed.
      # A trip that has begun is for a human agent to handle.
      - name: not-flown
        when: known
        require: "!flown"
        message: Part of this trip has been flown, so you cannot cancel it. Transfer the customer to a human agent.
      # There are four grounds: a booking under a day old, a flight that the
      # airline cancelled, business class, or insurance. Whether the insurance
      # covers the customer's reason is left to the agent.
      - name: grounds-to-cancel
        when: known
        require: >-
          now - timestamp(booking.created_at + "-05:00") <= duration("24h") ||
          "cancelled" in statuses || cabin == "business" || booking.insurance == "yes"
        message: >-
          This reservation is over 24 hours old, uninsured and not in business class.
          It can be cancelled only if get_flight_status shows that the airline cancelled a flight.

  send_certificate:
    let:
      trips: facts.reservation.map(id, facts.reservation[id]).filter(r, r.user_id == args.user_id)
      member: facts.user[?args.user_id].membership.orValue("regular") != "regular"
      eligible: trips.filter(r, member || r.insurance == "yes" || r.cabin == "business")
      changed: eligible.filter(r, r.reservation_id in facts.new_cabin || r.?status.orValue(null) == "cancelled")
      # The older tools cannot show a flight's status, so an unknown one passes.
      # So does a rebooked trip, which no longer lists the flight in question.
      maybe_cancelled: >-
        eligible.filter(r, r.reservation_id in facts.new_cabin ||
          r.flights.exists(f, facts.status[?[f.flight_number, f.date]].orValue("cancelled") == "cancelled"))
    rules:
      # Compensation follows a check of the facts, and is only for silver and
      # gold members, insured trips and business class.
      - name: may-be-compensated
        require: size(eligible) > 0
        message: >-
          Look up the customer and the reservation first. Only silver or gold members,
          insured trips and business class can be compensated.
      # A cancelled flight earns $100 a passenger. A delay earns $50 a passenger,
      # and only after the reservation has been changed or cancelled.
      - name: certificate-amount
        when: size(eligible) > 0
        require: >-
          maybe_cancelled.exists(r, args.amount == 100 * size(r.passengers)) ||
          changed.exists(r, args.amount == 50 * size(r.passengers))
        message: >-
          A certificate is $100 a passenger for a cancelled flight, or $50 a passenger
          for a delay once you have changed or cancelled the reservation.
