replies:
  - tool_calls:
      - name: read_file
        arguments: {path: "duration.py"}
  - tool_calls:
      - name: edit_file
        arguments:
          path: "duration.py"
          old_text: |
            time."""
          new_text: |
            time."""

            import re
      - name: edit_file
        arguments:
          path: "duration.py"
          old_text: |
            raise NotImplementedError
          new_text: |
            match = re.fullmatch(r"(?:([0-9]+)h)?(?:([0-9]+)m)?(?:([0-9]+)s)?", text)
                if not text or not match:
                    raise ValueError(f"{text!r} is not a duration")
                hours, minutes, seconds = (int(part or 0) for part in match.groups())
                return hours * 3600 + minutes * 60 + seconds
  - text: "parse_duration is implemented."
