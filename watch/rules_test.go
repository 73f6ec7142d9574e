package watch_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/watch"
)

func at(t *testing.T, text string) time.Time {
	parsed, err := time.Parse("2006-01-02 15:04:05 -0700", text)
	require.NoError(t, err)
	return parsed
}

func TestQuietHoursFollowTheClockOnTheWall(t *testing.T) {
	for _, c := range []struct{ name, zone, start, end, now, want string }{
		{"before the start", "Europe/Berlin", "22:00", "7:00", "2027-01-10 21:59:59 +0100", "2027-01-10 21:59:59 +0100"},
		{"the start is quiet", "Europe/Berlin", "22:00", "7:00", "2027-01-10 22:00:00 +0100", "2027-01-11 07:00:00 +0100"},
		{"the last second", "Europe/Berlin", "22:00", "07:00", "2027-01-11 06:59:59 +0100", "2027-01-11 07:00:00 +0100"},
		{"the end is not", "Europe/Berlin", "22:00", "07:00", "2027-01-11 07:00:00 +0100", "2027-01-11 07:00:00 +0100"},
		{"within one day", "Asia/Kathmandu", "12:00", "13:30", "2027-01-11 12:10:30 +0545", "2027-01-11 13:30:00 +0545"},
		{"until midnight", "UTC", "20:00", "24:00", "2027-01-11 23:00:00 +0000", "2027-01-12 00:00:00 +0000"},
		{"a skipped end", "Europe/Berlin", "22:00", "2:30", "2027-03-28 01:00:00 +0100", "2027-03-28 03:00:00 +0200"},
		{"a skipped start", "America/New_York", "2:30", "5:00", "2027-03-14 03:00:00 -0400", "2027-03-14 05:00:00 -0400"},
		{"a skipped half hour", "Australia/Lord_Howe", "23:00", "2:15", "2027-10-03 01:00:00 +1030", "2027-10-03 02:30:00 +1100"},
		{"a repeated hour", "Europe/Berlin", "2:00", "3:00", "2027-10-31 02:10:00 +0200", "2027-10-31 03:00:00 +0100"},
		{"a repeated end, first", "America/New_York", "22:00", "1:30", "2027-11-07 01:10:00 -0400", "2027-11-07 01:30:00 -0400"},
		{"a repeated end, again", "America/New_York", "22:00", "1:30", "2027-11-07 01:10:00 -0500", "2027-11-07 01:30:00 -0500"},
	} {
		rules := watch.Rules{TimeZone: c.zone, QuietHours: watch.QuietHours{Start: c.start, End: c.end}}
		due, hold := watch.NextDelivery(rules, watch.Sends{}, at(t, c.now))
		assert.WithinDuration(t, at(t, c.want), due, 0, c.name)
		assert.Equal(t, c.now != c.want, hold == watch.HoldQuietHours, c.name)
	}
}

func TestADigestWaitsForEveryRule(t *testing.T) {
	rules := watch.Rules{TimeZone: "Europe/Berlin", QuietHours: watch.QuietHours{Start: "22:00", End: "7:00"}, MaxPerDay: 2}
	for _, c := range []struct {
		sends     watch.Sends
		now, want string
		hold      watch.Hold
	}{
		{watch.Sends{Last: at(t, "2027-01-10 12:00:10 +0100")}, "2027-01-10 12:00:30 +0100", "2027-01-10 12:01:10 +0100", watch.HoldCooldown},
		{watch.Sends{Last: at(t, "2027-01-10 21:59:10 +0100")}, "2027-01-10 21:59:30 +0100", "2027-01-11 07:00:00 +0100", watch.HoldCooldown},
		{watch.Sends{Day: "2027-01-10", Count: 2}, "2027-01-10 12:00:00 +0100", "2027-01-11 07:00:00 +0100", watch.HoldDailyCap},
		{watch.Sends{Day: "2027-01-10", Count: 1}, "2027-01-10 12:00:00 +0100", "2027-01-10 12:00:00 +0100", ""},
		{watch.Sends{Day: "2027-01-09", Count: 2}, "2027-01-10 12:00:00 +0100", "2027-01-10 12:00:00 +0100", ""},
		{watch.Sends{Day: "2027-01-11", Count: 2}, "2027-01-10 12:00:00 +0100", "2027-01-12 07:00:00 +0100", watch.HoldDailyCap},
	} {
		due, hold := watch.NextDelivery(rules, c.sends, at(t, c.now))
		assert.WithinDuration(t, at(t, c.want), due, 0, "%+v", c)
		assert.Equal(t, c.hold, hold, "%+v", c)
	}
}

func TestQuietHoursCanDifferByWeekday(t *testing.T) {
	rules := watch.Rules{
		TimeZone: "UTC", QuietHours: watch.QuietHours{Start: "22:00", End: "07:00"},
		QuietDays: watch.QuietDays{Thursday: "none", Saturday: "All  Day", Sunday: "18:00 - 10:00"},
	}
	at := func(day, hour int) time.Time { return time.Date(2027, 1, day, hour, 0, 0, 0, time.UTC) } // The 7th is a Thursday.
	for now, want := range map[time.Time]time.Time{at(7, 23): at(7, 23), at(8, 1): at(8, 7), at(8, 23): at(10, 10), at(10, 19): at(11, 7)} {
		got, _ := watch.NextDelivery(rules, watch.Sends{}, now)
		assert.Equal(t, want, got, now)
	}
}
