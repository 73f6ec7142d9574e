# A function to write from its docstring, with tests that the agent never sees.
task: >-
  Implement `parse_duration` in duration.py as its docstring describes.
fixture: fixtures/python-parse-duration
held_out: held-out/python-parse-duration
checks:
  - command: python3 -m unittest test_held_out
budgets: {max_turns: 15, max_shell_calls: 8}
solution: solutions/python-parse-duration.yaml
