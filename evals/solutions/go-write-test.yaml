replies:
  - tool_calls:
      - name: read_file
        arguments: {path: "clamp.go"}
  - tool_calls:
      - name: write_file
        arguments:
          path: "clamp_test.go"
          content: |
            package clamp

            import "testing"

            func TestClamp(t *testing.T) {
            	for n, want := range map[int]int{-5: 1, 1: 1, 4: 4, 9: 9, 20: 9} {
            		if got := Clamp(n, 1, 9); got != want {
            			t.Errorf("Clamp(%d, 1, 9) = %d, want %d", n, got, want)
            		}
            	}
            }
  - text: "The test covers numbers below, inside and above the bounds."
