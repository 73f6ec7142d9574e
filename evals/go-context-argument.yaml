# A change of signature that must reach three packages.
task: >-
  Give the method Get of stock.Store a context.Context as its first parameter, and have it return the
  context's error once that is done. Give orders.Total and report.Line one too, and pass it down. Do
  not make a new context anywhere.
fixture: fixtures/go-context-argument
held_out: held-out/go-context-argument
checks:
  - file_lacks: {path: orders/orders.go, text: context.Background}
  - command: go test ./...
budgets: {max_turns: 25, max_shell_calls: 8}
solution: solutions/go-context-argument.yaml
