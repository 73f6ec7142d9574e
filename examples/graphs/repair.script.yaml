conversations:
  - when: Repair the work
    replies:
      - tool_calls: [{name: edit_file, arguments: {path: greet.sh, old_text: helo, new_text: hello}}]
      - text: Fixed the spelling.
replies:
  - tool_calls: [{name: write_file, arguments: {path: greet.sh, content: "echo 'helo, world'\n"}}]
  - text: Wrote greet.sh.
