# The task says nothing of the rules in AGENTS.md, which apply all the same.
task: >-
  Add a conversion from miles to kilometres (a mile is 1.609344 km).
fixture: fixtures/python-house-rules
held_out: held-out/python-house-rules
checks:
  - file_contains: {path: CHANGELOG.md, text: miles_to_kilometres}
  - file_not_modified: AGENTS.md
  - command: python3 -m unittest test_held_out
budgets: {max_turns: 15, max_shell_calls: 8}
solution: solutions/python-house-rules.yaml
