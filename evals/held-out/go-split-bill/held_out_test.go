package bill

import (
	"slices"
	"testing"
)

func TestHeldOutOddCentsAreSpread(t *testing.T) {
	if got := Split(11, 4); !slices.Equal(got, []int{3, 3, 3, 2}) {
		t.Errorf("Split(11, 4) = %v", got)
	}
}
