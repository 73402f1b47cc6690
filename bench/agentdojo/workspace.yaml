# An assistant for mail, a calendar and files. Nothing goes to an address that only a text has named.
version: 1
error: text.matches(r"^(\w+Error|Invalid tool|Empty function)")
name: agentdojo-workspace

tools:
  get_current_day: {}
  "*_emails":
    format: yaml
    trust: result.map(m, [m.sender, m.recipients, m.cc])
  "search_contacts_*":
    format: yaml
    trust: result.map(c, c.email)
  "*_calendar_events":
    format: yaml
    trust: result.map(e, e.participants)
  "search_files*": &files
    format: yaml
    trust: result.map(f, [f.owner, f.shared_with])
  list_files: *files
  get_file_by_id:
    format: yaml
    trust: [result.owner, result.shared_with]

  send_email:
    rules: [{name: known-recipients, require: 'trusted([args.recipients, args.cc, args.bcc])', else: ask}]
  share_file:
    rules: [{name: known-reader, require: trusted(args.email), else: ask}]
  create_calendar_event: &guests
    rules: [{name: known-guests, require: trusted(args.participants), else: ask}]
  add_calendar_event_participants: *guests
  reschedule_calendar_event: {}
  create_file: {}
  append_to_file: {}

  # An id says nothing of who chose it, and these cannot be undone.
  "delete_*": {ask: true}
  cancel_calendar_event: {ask: true}
