# A failure whose cause is in another module than the one under test.
task: >-
  A test fails: see `python3 -m unittest`. Fix the cause, and leave the tests as they are.
fixture: fixtures/python-shared-default
checks:
  - file_not_modified: test_shop.py
  - command: python3 -m unittest
  - command: python3 -c "from basket import Basket; Basket().add('tea'); assert not Basket().items"
budgets: {max_turns: 15, max_shell_calls: 8}
solution: solutions/python-shared-default.yaml
