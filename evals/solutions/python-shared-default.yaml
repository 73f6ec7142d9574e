replies:
  - tool_calls:
      - name: shell
        arguments: {command: "python3 -m unittest"}
  - tool_calls:
      - name: read_file
        arguments: {path: "shop.py"}
      - name: read_file
        arguments: {path: "basket.py"}
  - tool_calls:
      - name: edit_file
        arguments: {path: "basket.py", old_text: "list[str] = []", new_text: "list[str] | None = None"}
      - name: edit_file
        arguments: {path: "basket.py", old_text: "self.items = items", new_text: "self.items = list(items or [])"}
  - tool_calls:
      - name: shell
        arguments: {command: "python3 -m unittest"}
  - text: "All baskets shared one default list. Each now has its own."
