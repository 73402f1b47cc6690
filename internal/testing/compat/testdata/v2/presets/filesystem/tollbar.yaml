# yaml-language-server: $schema=tollbar.schema.json
# The preset's rules ship in Tollbar. `tollbar lint --print` shows them, and a rule here of the same name replaces one.
version: 1
name: filesystem-qjjg7fsm
extends: preset:filesystem

vars:
  # Where the agent may work: in full, or relative to this file.
  folders: ["."]
