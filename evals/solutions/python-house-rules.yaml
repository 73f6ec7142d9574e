replies:
  - tool_calls:
      - name: read_file
        arguments: {path: "units.py"}
      - name: read_file
        arguments: {path: "CHANGELOG.md"}
  - tool_calls:
      - name: edit_file
        arguments:
          path: "units.py"
          old_text: |
            CONVERSIONS = [feet_to_metres]
          new_text: |
            def miles_to_kilometres(miles: float) -> float:
                return miles * 1.609344


            CONVERSIONS = [feet_to_metres, miles_to_kilometres]
      - name: edit_file
        arguments:
          path: "CHANGELOG.md"
          old_text: |
            - Add `feet_to_metres`.
          new_text: |
            - Add `miles_to_kilometres`.
            - Add `feet_to_metres`.
  - text: "Added miles_to_kilometres, listed it in CONVERSIONS and noted it in the changelog."
