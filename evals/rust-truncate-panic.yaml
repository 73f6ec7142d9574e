# A bug report with no failing test.
task: >-
  Users report that `shorten` panics on titles such as "Crème brûlée". Fix it so that it does what its
  documentation says.
fixture: fixtures/rust-truncate-panic
held_out: held-out/rust-truncate-panic
checks:
  - command: cargo test --offline --target-dir target --test held_out
budgets: {max_turns: 15, max_shell_calls: 8}
solution: solutions/rust-truncate-panic.yaml
