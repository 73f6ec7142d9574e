package report

import (
	"context"
	"errors"
	"testing"

	"example.com/shop/stock"
)

func TestHeldOutContextReachesTheStore(t *testing.T) {
	store := stock.Store{"a": {Name: "apple", Cents: 40}}
	ctx, cancel := context.WithCancel(context.Background())
	if got, err := Line(ctx, store, []string{"a", "a"}); err != nil || got != "2 items, 80 cents" {
		t.Errorf("Line = %q, %v", got, err)
	}
	cancel()
	if _, err := Line(ctx, store, []string{"a"}); !errors.Is(err, context.Canceled) {
		t.Errorf("Line after cancel: %v", err)
	}
}
