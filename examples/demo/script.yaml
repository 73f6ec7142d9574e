# The model's side of the demo, for when BELAY_MODEL is not set.
replies:
  - text: I'll run the tests to see what fails.
    delay: 500ms
    tool_calls: [{name: shell, arguments: {command: go test ./...}}]
  - text: The median of an even count is wrong. I'll read the code.
    delay: 500ms
    tool_calls: [{name: read_file, arguments: {path: median.go}}]
  - text: With an even count there are two middle values, and it returns the upper one.
    delay: 700ms
    tool_calls:
      - name: edit_file
        arguments:
          path: median.go
          old_text: "\treturn sorted[middle]\n"
          new_text: "\tif len(sorted)%2 == 0 {\n\t\treturn (sorted[middle-1] + sorted[middle]) / 2\n\t}\n\treturn sorted[middle]\n"
  - text: Of now returns the mean of the two middle values when the count is even.
    delay: 700ms
