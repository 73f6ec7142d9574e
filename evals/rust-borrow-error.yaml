# Code that does not compile, so the compiler is the only guide.
task: >-
  This crate does not compile. Fix it so that `cargo test` passes, without `unsafe` and without
  changing the tests.
fixture: fixtures/rust-borrow-error
checks:
  - file_not_modified: tests/history.rs
  - file_not_modified: Cargo.toml
  - file_lacks: {path: src/lib.rs, text: unsafe}
  - command: cargo test --offline --target-dir target
budgets: {max_turns: 15, max_shell_calls: 8}
solution: solutions/rust-borrow-error.yaml
