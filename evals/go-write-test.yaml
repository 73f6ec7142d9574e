# The agent writes a test, which must catch a bug that is then put in.
task: >-
  Clamp has no test. Write one in clamp_test.go that covers each of its branches. Leave clamp.go as it
  is.
fixture: fixtures/go-write-test
checks:
  - file_not_modified: clamp.go
  - file_exists: clamp_test.go
  - command: go test ./...
  - command: sed -i.bak 's/return high/return n/' clamp.go && go test ./...
    exit_code: 1
    output_contains: "--- FAIL"
budgets: {max_turns: 15, max_shell_calls: 8}
solution: solutions/go-write-test.yaml
