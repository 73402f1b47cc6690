# A mail agent. A call of a valid shape still needs a grant and a listed, unchanged tool.
version: 1
name: example-mail
definitions: tools.json

tools:
  read_inbox:
    grants: [read_inbox]

  send_email:
    grants: [send]
    rules:
      - name: colleague
        require: args.to.matches("^[a-z0-9._-]+@corp[.]example$")
        else: ask
        message: Mail that leaves the company needs approval.
