# A refactoring: tests show that behaviour is kept, and a judge that it reads well.
task: >-
  The two functions in receipt.py format money in the same way. Move that into one function,
  `format_cents`, and use it in both. Behaviour must stay the same.
fixture: fixtures/python-remove-duplication
checks:
  - file_not_modified: test_receipt.py
  - file_contains: {path: receipt.py, text: "def format_cents("}
  - command: python3 -m unittest
judge: >-
  Both item_line and total_line call format_cents, and neither formats money itself. The new function
  has type annotations, as the others do. Nothing unrelated was changed.
budgets: {max_turns: 15, max_shell_calls: 8}
solution: solutions/python-remove-duplication.yaml
