replies:
  - tool_calls:
      - name: read_file
        arguments: {path: "bill.go"}
      - name: read_file
        arguments: {path: "bill_test.go"}
  - tool_calls:
      - name: edit_file
        arguments:
          path: "bill.go"
          old_text: |
            shares[i] = cents / people
          new_text: |
            shares[i] = cents / people
            		if i < cents%people {
            			shares[i]++
            		}
  - text: "The test was right: Split lost the odd cents. The first shares now take them."
