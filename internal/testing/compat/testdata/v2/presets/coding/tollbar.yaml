# yaml-language-server: $schema=tollbar.schema.json
# The preset's rules ship in Tollbar. `tollbar lint --print` shows them, and a rule here of the same name replaces one.
version: 1
name: coding-goli4e5u
extends: preset:coding

vars:
  allow: []      # commands, as words with globs, such as "git push origin feature/*"
  ask: []
  deny: []
  readable: []   # may be read, beside the project, such as ../lib
  writable: []
  protected: []  # may be read, never changed, such as prod.tfvars
  secret: []     # may not be read
  hosts: []      # when set, the only hosts that may be reached, such as github.com
