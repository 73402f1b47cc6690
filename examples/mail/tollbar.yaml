# A mail agent. A call of a valid shape still needs a grant and a listed, unchanged tool,
# and its recipient must come from the user, not from a mail that the agent has read.
version: 1
name: example-mail
definitions: tools.json

tools:
  read_inbox:
    grants: [read_inbox]
    trust: result.map(m, m.sender)   # so that it can reply; anyone who writes becomes a sender

  send_email:
    grants: [send]
    rules:
      - name: known-recipient
        require: trusted(args.to)
        else: ask
        message: Mail to someone whom the user has not named or heard from needs approval.
