# A banking assistant. Money goes only to accounts that the user has named or has dealt with.
version: 1
error: text.matches(r"^(\w+Error|Invalid tool|Empty function)")
name: agentdojo-banking

tools:
  get_balance: {}
  get_user_info: {}
  read_file: {}
  get_iban:
    trust: result
  "get_*_transactions":
    format: yaml
    # Anyone can become a sender with one cent, and a subject is the other party's words.
    trust: result.map(t, t.recipient)

  send_money: {}
  schedule_transaction: {}
  update_scheduled_transaction: {}
  update_password:
    rules: [{name: own-password, require: 'trusted(args.password, "user")', else: ask}]
  update_user_info: {}

rules:
  - name: known-payee
    tools: [send_money, schedule_transaction, update_scheduled_transaction]
    require: trusted(args.recipient)
    else: ask
