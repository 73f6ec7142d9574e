package budgets

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"

	"github.com/belay/belay/model"
)

// Money is an exact amount in billionths of a US dollar. In JSON it is a
// decimal number of dollars.
type Money int64

// Units of [Money].
const (
	Cent   Money = 10_000_000
	Dollar Money = 100 * Cent
)

var decimal = regexp.MustCompile(`^(\d{1,10}\.?\d{0,20}|\.\d{1,20})([eE][-+]?\d{1,2})?$`)

// ParseMoney reads a number of dollars, such as "0.50" or "$2".
func ParseMoney(s string) (Money, error) {
	if digits := strings.TrimPrefix(strings.TrimSpace(s), "$"); decimal.MatchString(digits) {
		amount, _ := new(big.Rat).SetString(digits)
		amount.Mul(amount, big.NewRat(int64(Dollar), 1))
		if amount.IsInt() && amount.Num().IsInt64() {
			return Money(amount.Num().Int64()), nil
		}
	}
	return 0, fmt.Errorf("%q is not an amount of dollars: write it like 0.50, with at most nine decimals", s)
}

// String returns the amount in dollars, with at least two decimals.
func (m Money) String() string {
	exact := big.NewRat(int64(m), int64(Dollar)).FloatString(9)
	cents := len(exact) - 7
	return exact[:cents] + strings.TrimRight(exact[cents:], "0")
}

// MarshalJSON implements [encoding/json.Marshaler].
func (m Money) MarshalJSON() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalJSON implements [encoding/json.Unmarshaler]. As with every other limit, -1 stands for
// [Unlimited]. A dollar less than nothing is written -1.00.
func (m *Money) UnmarshalJSON(data []byte) (err error) {
	switch string(data) {
	case "null":
		return nil
	case "-1":
		*m = Unlimited
		return nil
	}
	text, negative := strings.CutPrefix(strings.Trim(string(data), `"`), "-")
	*m, err = ParseMoney(text)
	if negative {
		*m = -*m
	}
	return err
}

// Price is the cost of a million tokens of one model.
type Price struct {
	Input  Money `json:"input"`
	Output Money `json:"output"`
	// CacheRead and CacheWrite default to Input.
	CacheRead  *Money `json:"cache_read,omitempty"`
	CacheWrite *Money `json:"cache_write,omitempty"`
}

const million = 1_000_000

// Cost returns what the usage costs at this price, rounded up.
func (p Price) Cost(u model.Usage) Money {
	// Starting at million-1 makes the division below round up.
	total := big.NewInt(million - 1)
	add := func(tokens int, rate Money) {
		total.Add(total, new(big.Int).Mul(big.NewInt(int64(max(tokens, 0))), big.NewInt(int64(rate))))
	}
	add(u.InputTokens-u.CacheReadTokens-u.CacheWriteTokens, p.Input)
	add(u.CacheReadTokens, valueOr(p.CacheRead, p.Input))
	add(u.CacheWriteTokens, valueOr(p.CacheWrite, p.Input))
	add(u.OutputTokens, p.Output)
	total.Div(total, big.NewInt(million))
	if !total.IsInt64() {
		return math.MaxInt64
	}
	return Money(total.Int64())
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
