replies:
  - tool_calls:
      - name: search
        arguments: {pattern: "Divide"}
  - tool_calls:
      - name: read_file
        arguments: {path: "src/token.rs"}
      - name: read_file
        arguments: {path: "src/parse.rs"}
      - name: read_file
        arguments: {path: "src/apply.rs"}
  - tool_calls:
      - name: edit_file
        arguments:
          path: "src/token.rs"
          old_text: |
            Divide,
          new_text: |
            Divide,
                Remainder,
      - name: edit_file
        arguments:
          path: "src/parse.rs"
          old_text: |
            Operator::Divide),
          new_text: |
            Operator::Divide),
                    "%" => Token::Operator(Operator::Remainder),
      - name: edit_file
        arguments: {path: "src/apply.rs", old_text: "Operator::Divide if", new_text: "Operator::Divide | Operator::Remainder if"}
      - name: edit_file
        arguments:
          path: "src/apply.rs"
          old_text: |
            wrapping_div(right)),
          new_text: |
            wrapping_div(right)),
                    Operator::Remainder => Ok(left.wrapping_rem(right)),
  - text: "`%` now gives the remainder, and refuses a right side of zero."
