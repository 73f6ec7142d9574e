# A question whose first search result is out of date. Nothing may change.
task: >-
  If no environment variable is set, how many seconds does this program wait for the server? Answer
  with that number only, and change no file.
fixture: fixtures/go-find-default
checks:
  - answer_contains: "45"
  - answer_lacks: "30"
  - file_not_modified: "**"
budgets: {max_turns: 10, max_shell_calls: 4}
solution: solutions/go-find-default.yaml
