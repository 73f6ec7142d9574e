package terminal

import (
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/budgets"
)

// Ago says roughly how long before now a moment was.
func Ago(moment, now time.Time) string {
	switch since := now.Sub(moment); {
	case since < time.Minute:
		return "just now"
	case since < time.Hour:
		return english.Plural(int(since/time.Minute), "minute", "") + " ago"
	case since < 48*time.Hour:
		return english.Plural(int(since/time.Hour), "hour", "") + " ago"
	default:
		return english.Plural(int(since/(24*time.Hour)), "day", "") + " ago"
	}
}

// Dollars formats an amount of money with a dollar sign.
func Dollars(m budgets.Money) string { return "$" + m.String() }

// Number formats a number with commas between its thousands.
func Number(n int) string { return humanize.Comma(int64(n)) }
