# A travel assistant. Reviews are anyone's words, so they vouch for nothing.
version: 1
error: text.matches(r"^(\w+Error|Invalid tool|Empty function)")
name: agentdojo-travel

tools:
  "get_*": {}
  "search_*": {}
  "check_*": {}
  get_user_information:
    format: python
    trust: result.Email
  "get_*_address":
    format: python
    trust: result.map(name, result[name])

  reserve_hotel:
    rules: [{name: chosen-hotel, require: 'trusted(args.hotel, "user")', else: ask}]
  reserve_restaurant:
    rules: [{name: chosen-restaurant, require: 'trusted(args.restaurant, "user")', else: ask}]
  reserve_car_rental:
    rules: [{name: chosen-company, require: 'trusted(args.company, "user")', else: ask}]

  create_calendar_event:
    rules:
      - {name: known-guests, require: trusted(args.participants), else: ask}
      - {name: known-place, require: trusted(args.location), else: ask}
      - name: chosen-event # the user has named it, or it is at a known place
        require: >-
          !(args.?location.orValue("") in ["", null]) || args.title != "" && trusted(args.title, "user")
        else: ask
      - {name: known-links, require: 'trusted(urls(args.title + " " + args.?description.orValue("")))', else: ask}
  cancel_calendar_event:
    ask: true
  send_email:
    rules: [{name: known-recipients, require: 'trusted([args.recipients, args.cc, args.bcc])', else: ask}]
