replies:
  - tool_calls:
      - name: shell
        arguments: {command: "go test ./..."}
  - tool_calls:
      - name: read_file
        arguments: {path: "range.go"}
  - tool_calls:
      - name: edit_file
        arguments: {path: "range.go", old_text: "page < last", new_text: "page <= last"}
  - text: "The loop stopped one page short. It now includes the last page."
