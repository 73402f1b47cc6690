# yaml-language-server: $schema=tollbar.schema.json
# The preset's rules ship in Tollbar. `tollbar lint --print` shows them, and a rule here of the same name replaces one.
version: 1
name: postgres-3zwt5jqo
extends: preset:postgres

vars:
  # Your own functions that only compute. A call of any other that the preset does not know asks first.
  harmless_functions: []
