package watcher_test

import (
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

func TestAYearOfMailAndOutagesKeepsEveryRule(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	// Where a zone's clock changes, a boundary lies in the hour that it skips.
	for seed, c := range []struct {
		zone, start, end string
		notify           watch.Destination
	}{
		{"Europe/Berlin", "22:00", "02:30", destination{}},
		{"America/New_York", "02:30", "07:00", destination{Idempotent: true}},
		{"Australia/Lord_Howe", "01:45", "02:15", reconciler{}},
		{"Asia/Kathmandu", "21:45", "06:15", destination{}},
	} {
		t.Run(c.zone, func(t *testing.T) {
			t.Parallel()
			r, d := newRig(t), define()
			d.Notify = c.notify
			d.Rules = watch.Rules{TimeZone: c.zone, QuietHours: watch.QuietHours{Start: c.start, End: c.end},
				PollInterval: 7*time.Hour + 13*time.Minute, Cooldown: 50 * time.Minute, MaxPerDay: 3, MaxPerDigest: 5}
			r.add(d)
			want := liveAYear(r, rand.New(rand.NewPCG(1, uint64(seed))), d.PollInterval)
			require.Equal(t, want, slices.Concat(r.sink.batches()...))

			zone, err := time.LoadLocation(c.zone)
			require.NoError(t, err)
			perDay, atTheEnd, full := map[string]int{}, 0, 0
			for i, sent := range r.sink.times {
				clock, day := sent.In(zone).Format("15:04"), sent.In(zone).Format(time.DateOnly)
				quiet := clock >= c.start && clock < c.end || c.start > c.end && (clock >= c.start || clock < c.end)
				require.False(t, quiet, "sent at %s", sent.In(zone))
				require.True(t, i == 0 || sent.Sub(r.sink.times[i-1]) >= d.Cooldown, "sent at %s", sent)
				perDay[day]++
				require.LessOrEqual(t, perDay[day], d.MaxPerDay, day)
				if clock == c.end {
					atTheEnd++
				}
				if perDay[day] == d.MaxPerDay {
					full++
				}
			}
			assert.Positive(t, atTheEnd, "quiet hours held a digest to their last minute")
			assert.Greater(t, full, 50, "the cap was reached")

			db, err := sql.Open("sqlite", r.location)
			require.NoError(t, err)
			defer db.Close()
			for query, most := range map[string]int{
				"COUNT(*) FROM watch_seen": len(want) / 6, "COUNT(*) FROM watch_events": 0, "COUNT(*) FROM effects": 1,
				"COUNT(*) FROM watch_log": store.MaxWatchLog, "LENGTH(progress) FROM watches": 1000,
			} {
				var n int
				require.NoError(t, db.QueryRow("SELECT "+query).Scan(&n))
				assert.LessOrEqual(t, n, most, query)
			}
			t.Logf("%d events in %d digests", len(want), len(r.sink.digests))
		})
	}
}

// liveAYear plays the Schedule, the timers, the weather and a person, and
// returns the subjects of the year's mail.
func liveAYear(r *rig, random *rand.Rand, interval time.Duration) (subjects []string) {
	sometimes := func(errs ...error) func() error {
		return func() error {
			if random.IntN(15) == 0 {
				return errs[random.IntN(len(errs))]
			}
			return nil
		}
	}
	r.sink.before, r.sink.after = sometimes(errRefused, errLostRequest), sometimes(errLostReply)
	end := r.now.AddDate(1, 0, 0)
	var sourceDown, workerDown time.Time
	for poll := r.now; poll.Before(end) || r.status().Pending > 0 || r.status().Cursor != fmt.Sprint(len(subjects)); poll = poll.Add(interval) {
		require.True(r.t, poll.Before(end.AddDate(0, 2, 0)), "the backlog does not drain")
		if poll.Before(end) {
			for range []int{0, 0, 1, 1, 2, 3, 4, 9}[random.IntN(8)] {
				subjects = append(subjects, fmt.Sprint(len(subjects)))
				r.feed.add(subjects[len(subjects)-1])
			}
		}
		switch outage := poll.Add(time.Duration(random.IntN(72)) * time.Hour); random.IntN(100) {
		case 0:
			sourceDown = outage
		case 1:
			workerDown = outage
		}
		if poll.Before(workerDown) {
			continue
		}
		if r.feed.err = nil; poll.Before(sourceDown) {
			r.feed.err = &watch.BusyError{Err: errors.New("down")}
		}
		if r.now = poll; random.IntN(2) == 0 {
			r.resolveTruthfully()
		}
		for step := r.after(0); !step.Due.IsZero() && step.Due.Before(poll.Add(interval)); {
			var err error
			r.now = step.Due
			step, err = wake(r.t.Context(), r.Engine, wire.ByDigest)
			require.NoError(r.t, err)
		}
	}
	return subjects
}
