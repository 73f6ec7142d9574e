replies:
  - tool_calls:
      - name: shell
        arguments: {command: "cargo check --offline"}
  - tool_calls:
      - name: read_file
        arguments: {path: "src/lib.rs"}
  - tool_calls:
      - name: edit_file
        arguments: {path: "src/lib.rs", old_text: "previous.cloned()", new_text: "previous"}
      - name: edit_file
        arguments: {path: "src/lib.rs", old_text: "self.lines.last();", new_text: "self.lines.last().cloned();"}
  - text: "The previous line is now cloned before the push, so no borrow is held across it."
