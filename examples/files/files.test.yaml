policy: tollbar.yaml
tests:
  - name: only text files are written, and twenty an hour without asking
    steps:
      - tools:
          - {name: write_file, inputSchema: {properties: {path: {type: string}, content: {type: string}}}}
      - {call: write_file, arguments: {path: run.sh, content: x}, expect: {decision: deny, rule: text-only}}
      - {call: write_file, arguments: &note {path: a.txt, content: x}, repeat: 20, expect: allow}
      - {call: write_file, arguments: *note, expect: {decision: ask, rule: hourly}}
