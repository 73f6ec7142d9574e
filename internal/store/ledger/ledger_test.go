package ledger

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // a flag on the command line still wins
		panic(err)
	}
	os.Exit(m.Run())
}

func reserve(t *testing.T, ledger *Ledger, key string, claim Reservation) int {
	t.Helper()
	output, err := ledger.Reserve(key, claim)
	require.NoError(t, err)
	return output
}

func TestOutputIsClampedToWhatIsLeft(t *testing.T) {
	claim := Reservation{InputTokens: 60, OutputTokens: 500, Price: budgets.Price{Output: 10_000 * budgets.Dollar}}
	assert.Equal(t, 500, reserve(t, &Ledger{}, "a", claim))
	assert.Equal(t, 40, reserve(t, &Ledger{Limits: budgets.Limits{Tokens: new(100)}}, "a", claim))
	assert.Equal(t, 25, reserve(t, &Ledger{Limits: budgets.Limits{Cost: new(25 * budgets.Cent)}}, "a", claim))

	for _, limits := range []budgets.Limits{{Tokens: new(60)}, {ModelCalls: new(0)}, {Cost: new(budgets.Cent - 1)}} {
		_, err := (&Ledger{Limits: limits}).Reserve("a", claim)
		assert.ErrorIs(t, err, ErrExhausted)
	}
}

func TestACallThatIsShortOnlyBecauseOfOthersWaits(t *testing.T) {
	ledger := &Ledger{Limits: budgets.Limits{Tokens: new(100)}}
	claim := Reservation{InputTokens: 10, OutputTokens: 50}
	reserve(t, ledger, "a", claim)
	assert.Equal(t, 50, reserve(t, ledger, "a", claim), "a retry is not another call")

	_, err := ledger.Reserve("b", claim)
	require.ErrorIs(t, err, ErrBusy)
	ledger.Release("a")
	assert.Equal(t, 50, reserve(t, ledger, "b", claim))
	assert.Zero(t, ledger.ModelCalls)
}

func TestReportedUsageReplacesTheReservation(t *testing.T) {
	ledger := &Ledger{Limits: budgets.Limits{Tokens: new(100)}}
	claim := Reservation{InputTokens: 10, OutputTokens: 20}
	reserve(t, ledger, "silent", claim)
	reserve(t, ledger, "large", claim)
	ledger.RecordStreamed("silent", 20)
	ledger.ChargeReservation("silent", nil)
	for range 2 {
		ledger.ChargeReservation("large", &model.Usage{InputTokens: 90, OutputTokens: 5})
	}
	ledger.Charge("m", model.Usage{InputTokens: 1}, budgets.Price{})

	snapshot := ledger.Snapshot()
	assert.Equal(t, budgets.Resource[int]{Limit: new(100), Used: 126, Remaining: new(0), OrdinaryRemaining: new(0)}, snapshot.Tokens)
	assert.Equal(t, 1, snapshot.UnknownUsageCalls)
	calls, err := json.Marshal(snapshot.ModelCalls)
	require.NoError(t, err)
	assert.JSONEq(t, `{"limit":null,"used":2,"reserved":0,"remaining":null,"finishing_reserved":0,"ordinary_remaining":null}`, string(calls))
}

func TestOnlyAFinishingCallSpendsTheReserve(t *testing.T) {
	ledger := &Ledger{Limits: budgets.Limits{ModelCalls: new(2), FinishingCalls: new(1), Tokens: new(100), FinishingTokens: new(30)}}
	claim := Reservation{InputTokens: 10, OutputTokens: 500}
	assert.Equal(t, 60, reserve(t, ledger, "work", claim))
	ledger.ChargeReservation("work", &model.Usage{InputTokens: 10, OutputTokens: 60})
	_, err := ledger.Reserve("more", claim)
	require.ErrorIs(t, err, ErrExhausted)

	claim.Finishing = true
	assert.Equal(t, 20, reserve(t, ledger, "finish", claim))
	ledger.ChargeReservation("finish", nil)
	_, err = ledger.Reserve("again", claim)
	assert.ErrorIs(t, err, ErrExhausted)
}

func TestToolCallsDefaultToUnlimitedAndRevisionsToNone(t *testing.T) {
	var open Ledger
	assert.True(t, open.SpendToolCall())
	assert.False(t, open.SpendRevision())

	one := Ledger{Limits: budgets.Limits{ToolCalls: new(1), Revisions: new(1)}}
	assert.Equal(t, []bool{true, false, true, false}, []bool{one.SpendToolCall(), one.SpendToolCall(), one.SpendRevision(), one.SpendRevision()})
}

func TestInterleavedCallsNeverShareAnAllowance(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		calls, tokens := rapid.IntRange(0, 12).Draw(t, "calls"), rapid.IntRange(0, 3000).Draw(t, "tokens")
		cost := budgets.Money(rapid.IntRange(0, 50).Draw(t, "cents")) * budgets.Cent
		heldCalls, heldTokens := rapid.IntRange(0, min(calls, 2)).Draw(t, "held calls"), rapid.IntRange(0, tokens/2).Draw(t, "held tokens")
		ledger := Ledger{Limits: budgets.Limits{
			ModelCalls: &calls, Tokens: &tokens, Cost: &cost, FinishingCalls: &heldCalls, FinishingTokens: &heldTokens,
		}}
		price := budgets.Price{Input: 33*budgets.Dollar + 1, Output: 150 * budgets.Dollar, CacheWrite: new(41 * budgets.Dollar)}
		keys := rapid.SampledFrom([]string{"a", "b", "c", "d"})

		// The test keeps its own account of what each call was promised.
		open := map[string]Reservation{}
		var spent []Reservation
		t.Repeat(map[string]func(*rapid.T){
			"reserve": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				claim := Reservation{
					InputTokens: rapid.IntRange(0, 400).Draw(t, "input"), OutputTokens: rapid.IntRange(1, 400).Draw(t, "output"),
					Price: price, Finishing: rapid.IntRange(0, 4).Draw(t, "kind") == 4,
				}
				delete(open, key)
				granted, err := ledger.Reserve(key, claim)
				if err == nil {
					require.True(t, granted > 0 && granted <= claim.OutputTokens)
					claim.OutputTokens = granted
					open[key] = claim
				} else if len(open) == 0 {
					require.ErrorIs(t, err, ErrExhausted, "there is nobody to wait for")
				}
			},
			"charge": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				claim, ok := open[key]
				claim.OutputTokens = rapid.IntRange(0, claim.OutputTokens).Draw(t, "output")
				ledger.ChargeReservation(key, &model.Usage{InputTokens: claim.InputTokens, CacheWriteTokens: claim.InputTokens, OutputTokens: claim.OutputTokens})
				if delete(open, key); ok {
					spent = append(spent, claim)
				}
			},
			"release": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				ledger.Release(key)
				delete(open, key)
			},
			"store and load": func(t *rapid.T) {
				data, err := json.Marshal(ledger)
				require.NoError(t, err)
				ledger = Ledger{}
				require.NoError(t, json.Unmarshal(data, &ledger))
			},
			"": func(t *rapid.T) {
				var allTokens, ordinaryCalls, ordinaryTokens int
				count := func(claim Reservation) {
					allTokens += claim.InputTokens + claim.OutputTokens
					if !claim.Finishing {
						ordinaryCalls++
						ordinaryTokens += claim.InputTokens + claim.OutputTokens
					}
				}
				for _, claim := range spent {
					count(claim)
				}
				for _, claim := range open {
					count(claim)
				}
				s := ledger.Snapshot()
				require.Equal(t, []int{len(spent), len(open)}, []int{s.ModelCalls.Used, s.ModelCalls.Reserved})
				require.Equal(t, allTokens, s.Tokens.Used+s.Tokens.Reserved)
				require.LessOrEqual(t, ordinaryCalls, calls-heldCalls)
				require.LessOrEqual(t, ordinaryTokens, tokens-heldTokens)
				requireBalanced(t, s.ModelCalls)
				requireBalanced(t, s.Tokens)
				requireBalanced(t, s.Cost)
			},
		})
	})
}

func requireBalanced[T ~int | ~int64](t *rapid.T, r budgets.Resource[T]) {
	require.LessOrEqual(t, r.Used+r.Reserved, *r.Limit)
	require.Equal(t, *r.Limit-r.Used-r.Reserved, *r.Remaining)
	require.Equal(t, *r.Remaining, r.FinishingReserved+*r.OrdinaryRemaining)
	require.GreaterOrEqual(t, min(r.FinishingReserved, *r.OrdinaryRemaining), T(0))
}
