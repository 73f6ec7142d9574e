replies:
  - tool_calls:
      - name: search
        arguments: {pattern: "\\b(Get|Total|Line)\\("}
  - tool_calls:
      - name: read_file
        arguments: {path: "stock/stock.go"}
      - name: read_file
        arguments: {path: "orders/orders.go"}
      - name: read_file
        arguments: {path: "report/report.go"}
  - tool_calls:
      - name: edit_file
        arguments:
          path: "stock/stock.go"
          old_text: |
            import "fmt"
          new_text: |
            import (
            	"context"
            	"fmt"
            )
      - name: edit_file
        arguments:
          path: "stock/stock.go"
          old_text: |
            Get(code string) (Item, error) {
          new_text: |
            Get(ctx context.Context, code string) (Item, error) {
            	if err := ctx.Err(); err != nil {
            		return Item{}, err
            	}
  - tool_calls:
      - name: edit_file
        arguments:
          path: "orders/orders.go"
          old_text: |
            import "example.com/shop/stock"
          new_text: |
            import (
            	"context"

            	"example.com/shop/stock"
            )
      - name: edit_file
        arguments: {path: "orders/orders.go", old_text: "func Total(", new_text: "func Total(ctx context.Context, "}
      - name: edit_file
        arguments: {path: "orders/orders.go", old_text: "Get(code)", new_text: "Get(ctx, code)"}
  - tool_calls:
      - name: edit_file
        arguments:
          path: "report/report.go"
          old_text: |
            import (
          new_text: |
            import (
            	"context"
      - name: edit_file
        arguments: {path: "report/report.go", old_text: "func Line(", new_text: "func Line(ctx context.Context, "}
      - name: edit_file
        arguments: {path: "report/report.go", old_text: "Total(store", new_text: "Total(ctx, store"}
  - text: "Get, Total and Line now take a context, and Get returns its error once it is done."
