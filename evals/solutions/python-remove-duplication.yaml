replies:
  - tool_calls:
      - name: read_file
        arguments: {path: "receipt.py"}
  - tool_calls:
      - name: write_file
        arguments:
          path: "receipt.py"
          content: |
            """Writes the lines of a receipt."""


            def format_cents(cents: int) -> str:
                sign = "-" if cents < 0 else ""
                dollars, rest = divmod(abs(cents), 100)
                return f"{sign}${dollars:,}.{rest:02}"


            def item_line(name: str, cents: int) -> str:
                return f"{name}: {format_cents(cents)}"


            def total_line(prices: list[int]) -> str:
                return f"Total: {format_cents(sum(prices))}"
  - text: "Both functions now call format_cents."
conversations:
  - when: You judge the work of a coding agent
    replies:
      - text: '{"reason": "Both functions call the annotated format_cents.", "pass": true}'
