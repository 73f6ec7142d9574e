# A one-line bug that a failing test points to.
task: >-
  Make the failing test pass. Leave the test as it is.
fixture: fixtures/go-range-end
checks:
  - file_not_modified: range_test.go
  - command: go test ./...
budgets: {max_turns: 12, max_shell_calls: 5}
solution: solutions/go-range-end.yaml
