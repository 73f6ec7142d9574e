package meter

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOutputIsMeasuredHoweverItIsSplit(t *testing.T) {
	for text, want := range map[string]Reading{
		"":                         {},
		"one two\nthree":           {Accepted: true, Least: 3, Likely: 5},
		"a b c d e f":              {Accepted: true, Least: 6, Likely: 6},
		strings.Repeat("語", 16):    {Accepted: true, Least: 6, Likely: 16},
		strings.Repeat("x", 400):   {Accepted: true, Least: 50, Likely: 100},
		strings.Repeat("ab ", 150): {Accepted: true, Least: 150, Likely: 150},
	} {
		whole, split := New(100, func() {}), New(100, func() {})
		whole.AddOutput(text)
		for _, r := range text {
			split.AddOutput(string(r))
		}
		assert.Equal(t, want, whole.Read(), text)
		assert.Equal(t, want, split.Read(), text)
	}
}

func TestOnlyOutputThatGoesOnPastTheLimitIsCutOff(t *testing.T) {
	cut := false
	m := New(3, func() { cut = true })
	for _, piece := range []string{"one two three", " four", ""} {
		m.AddOutput(piece)
		assert.False(t, cut, piece)
	}
	m.AddOutput(" five")
	assert.True(t, cut)
}

func TestAnAnswerThatAnAdapterCountedIsNotCountedAgain(t *testing.T) {
	var own, adapted Meter
	own.AddAnswer("one two")
	adapted.AddOutput("one two")
	adapted.AddAnswer("one two")
	assert.Equal(t, 2, own.Read().Least)
	assert.Equal(t, own.Read(), adapted.Read())
}

func TestHiddenOutputIsEstimatedFromItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(1000, func() {})
		time.Sleep(time.Minute)
		m.SetHidden(true)
		time.Sleep(time.Minute)
		m.AddOutput("hmm") // The model was slow, and hid nothing.
		time.Sleep(2 * time.Second)
		m.SetHidden(false)
		time.Sleep(time.Minute)
		assert.Equal(t, Reading{Accepted: true, Least: 1, Hidden: 100, Likely: 101}, m.Read())

		m.SetHidden(true)
		time.Sleep(time.Hour)
		assert.Equal(t, 1000, m.Read().Likely)
	})
}
