# yaml-language-server: $schema=tollbar.schema.json
# The preset's rules ship in Tollbar. `tollbar lint --print` shows them, and a rule here of the same name replaces one.
version: 1
name: github-nf6mp3am
extends: preset:github

vars:
  # Past this, even an approved change is refused.
  writes_per_hour: 30
