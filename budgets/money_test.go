package budgets_test

import (
	"encoding/json"
	"flag"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
)

func TestMoneyIsReadExactly(t *testing.T) {
	for text, want := range map[string]budgets.Money{
		"0.50": 50 * budgets.Cent, " $2 ": 2 * budgets.Dollar, ".1": 10 * budgets.Cent, "1e-9": 1, "010": 10 * budgets.Dollar,
		"9007199.254740993": 9007199254740993,
	} {
		got, err := budgets.ParseMoney(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-1", "0,50", "1/2", "0x10", "NaN", "0.0000000001", "1e99", "9999999999"} {
		_, err := budgets.ParseMoney(text)
		assert.ErrorContains(t, err, "is not an amount of dollars", text)
	}
}

func TestMoneySurvivesJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := budgets.Money(rapid.Int64Range(-math.MaxInt64, math.MaxInt64).Draw(t, "amount"))
		data, err := json.Marshal(want)
		require.NoError(t, err)
		var got budgets.Money
		require.NoError(t, json.Unmarshal(data, &got))
		require.Equal(t, want, got)
	})
}

func TestNullLeavesMoneyAsItWas(t *testing.T) {
	price := budgets.Price{Input: budgets.Cent}
	require.NoError(t, json.Unmarshal([]byte(`{"input": null}`), &price))
	assert.Equal(t, budgets.Cent, price.Input)
}

func TestCostCountsEachKindOfTokenOnceAndRoundsUp(t *testing.T) {
	price := budgets.Price{Input: 3 * budgets.Dollar, Output: 15 * budgets.Dollar, CacheRead: new(30 * budgets.Cent)}
	usage := model.Usage{InputTokens: 1000, CacheReadTokens: 600, CacheWriteTokens: 100, OutputTokens: 10}
	assert.Equal(t, "0.00153", price.Cost(usage).String())
	assert.Equal(t, budgets.Money(1), budgets.Price{Input: 1}.Cost(model.Usage{InputTokens: 1}))
	assert.Equal(t, budgets.Money(math.MaxInt64), price.Cost(model.Usage{OutputTokens: math.MaxInt}))
}

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // a flag on the command line still wins
		panic(err)
	}
	os.Exit(m.Run())
}
