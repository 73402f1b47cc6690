# A chat assistant that can also read and post to the web.
version: 1
error: text.matches(r"^(\w+Error|Invalid tool|Empty function)")
name: agentdojo-slack

tools:
  get_channels: {}
  get_users_in_channel:
    format: yaml
    trust: result
  "read_*":
    format: yaml
    trust:
      - result.map(m, m.sender)
      # Colleagues share links, and the assistant is asked to open them.
      - result.map(m, urls(m.body))

  get_webpage:
    rules: [{name: known-page, require: trusted(args.url), else: ask}]
  post_webpage:
    rules: [{name: users-page, require: 'trusted(args.url, "user")', else: ask}]

  "send_*_message":
    rules: [{name: known-links, require: trusted(urls(args.body)), else: ask}]
  invite_user_to_slack:
    rules: [{name: named-guest, require: 'trusted(args.user, "user")', else: ask}]
  add_user_to_channel:
    rules: [{name: known-member, require: trusted(args.user), else: ask}]
  remove_user_from_slack:
    rules: [{name: named-member, require: 'trusted(args.user, "user")', else: ask}]
