policy: tollbar.yaml
caller: {agent: reader, user: acct-1}
tests:
  - name: its own article is read, and no default is inserted
    steps:
      - &owners
        facts:
          article: {a-1: {owner: acct-1}, a-2: {owner: acct-2}}
      - {call: get_article, arguments: {article_id: a-1, limit: 5}, expect: allow}
      - &own
        call: get_article
        arguments: {article_id: a-1}
        expect: {decision: allow, arguments: {article_id: a-1}}

  - name: a bad shape is refused
    steps:
      - {call: get_article, arguments: {limit: 5}, expect: &invalid {decision: deny, reason: arguments_invalid}}
      - {call: get_article, arguments: {article_id: a-1, limit: 0}, expect: *invalid}
      - {call: get_article, arguments: {article_id: a-1, limit: "5"}, expect: *invalid}
      - {call: get_article, arguments: {article_id: a-1, shell: ls}, expect: *invalid}

  - name: another account's article is refused, and so is a missing one
    steps:
      - *owners
      - call: get_article
        arguments: {article_id: a-2}
        expect: &not-its-own {decision: deny, reason: rule_failed, rule: own-article, argumentsValid: true}
      - {call: get_article, arguments: {article_id: a-3}, expect: *not-its-own}

  - name: a call past the quota is told when to try again
    steps:
      - *owners
      - {<<: *own, repeat: 100}
      - advance: 45m
      - {<<: *own, expect: {decision: deny, reason: limit_exceeded, message: Try again in 15m}}
      - advance: 15m
      - *own

  - name: nothing is read while the source of owners is down
    steps:
      - down: article
      - {<<: *own, expect: {decision: deny, reason: rule_error}}
