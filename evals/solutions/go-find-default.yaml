replies:
  - tool_calls:
      - name: search
        arguments: {pattern: "(?i)timeout"}
  - tool_calls:
      - name: read_file
        arguments: {path: "settings.go"}
      - name: read_file
        arguments: {path: "network.go"}
  - text: "45"
