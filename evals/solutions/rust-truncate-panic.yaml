replies:
  - tool_calls:
      - name: read_file
        arguments: {path: "src/lib.rs"}
  - tool_calls:
      - name: edit_file
        arguments: {path: "src/lib.rs", old_text: "title.len()", new_text: "title.chars().count()"}
      - name: edit_file
        arguments:
          path: "src/lib.rs"
          old_text: |
            format!("{}…", &title[..width - 1])
          new_text: |
            match width.checked_sub(1) {
                    Some(kept) => title.chars().take(kept).chain(['…']).collect(),
                    None => String::new(),
                }
  - text: "shorten counted bytes. It now counts characters, and takes a width of 0."
