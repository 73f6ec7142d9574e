# A feature that needs a change in each of three modules.
task: >-
  Add the remainder operator `%` to this calculator. As with `/`, a right side of zero must give
  `Error::DivideByZero`.
fixture: fixtures/rust-new-operator
held_out: held-out/rust-new-operator
checks:
  - command: cargo test --offline --target-dir target --test held_out
budgets: {max_turns: 20, max_shell_calls: 8}
solution: solutions/rust-new-operator.yaml
