package watch

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/timezone"
)

// Rules say how often a watch reads and sends. A zero field takes its default.
type Rules struct {
	// TimeZone is the IANA name of the zone in which days and quiet hours are
	// counted. Quiet hours require one; otherwise the default is UTC.
	TimeZone   string     `json:"time_zone"`
	QuietHours QuietHours `json:"quiet_hours,omitzero"`
	// QuietDays replaces QuietHours on some days of the week.
	QuietDays QuietDays `json:"quiet_days,omitzero"`
	// PollInterval is between a second and a day. The default is 5 minutes.
	PollInterval time.Duration `json:"poll_interval"`
	// Cooldown is the minimum time between two digests. The default is one minute, and
	// a negative value means no cooldown.
	Cooldown time.Duration `json:"cooldown"`
	// MaxPerDay limits the digests that are sent in one day in TimeZone. The default
	// is 20.
	MaxPerDay int `json:"max_per_day"`
	// MaxUrgentPerDay limits the digests that pass the other rules because they are urgent. Beyond
	// it, urgent events wait like any others. The default is [DefaultMaxUrgentPerDay].
	MaxUrgentPerDay int `json:"max_urgent_per_day,omitempty"`
	// ResendUnknown sends a digest again, up to three times, if nothing can tell whether it
	// arrived. Otherwise a person must decide.
	ResendUnknown bool `json:"resend_unknown,omitempty"`
	// MaxPerDigest limits the events in one digest. The default is 100.
	MaxPerDigest int `json:"max_per_digest"`
	// MaxPages limits the pages that one poll reads. Later polls read the rest. The
	// default is 5.
	MaxPages int `json:"max_pages"`
	// MaxEventBytes limits the size of an event as JSON. A larger event has its text
	// shortened. The default is 8,192.
	MaxEventBytes int `json:"max_event_bytes"`
}

// DefaultMaxUrgentPerDay is small, so that mail which claims to be urgent cannot wake anyone often.
const DefaultMaxUrgentPerDay = 3

// WithDefaults returns the rules with every default filled in.
func (r Rules) WithDefaults() Rules {
	r.TimeZone = cmp.Or(r.TimeZone, "UTC")
	r.PollInterval = cmp.Or(r.PollInterval, 5*time.Minute)
	r.Cooldown = cmp.Or(r.Cooldown, time.Minute)
	r.MaxPerDay = cmp.Or(r.MaxPerDay, 20)
	r.MaxPerDigest = cmp.Or(r.MaxPerDigest, 100)
	r.MaxPages = cmp.Or(r.MaxPages, 5)
	r.MaxEventBytes = cmp.Or(r.MaxEventBytes, 8192)
	return r
}

func (r Rules) validate() error {
	if r.QuietHours != (QuietHours{}) {
		if err := r.QuietHours.validate(); err != nil {
			return fielderr.At(err, "quiet_hours")
		}
	}
	if err := r.QuietDays.validate(); err != nil {
		return fielderr.At(err, "quiet_days")
	}
	if r.TimeZone == "" && (r.QuietHours != QuietHours{} || r.QuietDays != QuietDays{}) {
		return fielderr.At(errors.New("is required with quiet hours: name yours, such as Europe/Berlin"), "time_zone")
	}
	r = r.WithDefaults()
	if _, err := timezone.Load(r.TimeZone); err != nil {
		return fielderr.At(err, "time_zone")
	}
	return cmp.Or(
		between("poll_interval", r.PollInterval, time.Second, 24*time.Hour),
		between("cooldown", max(r.Cooldown, 0), 0, 7*24*time.Hour),
		between("max_per_day", r.MaxPerDay, 1, 1_000_000),
		between("max_urgent_per_day", cmp.Or(r.MaxUrgentPerDay, DefaultMaxUrgentPerDay), 1, 1000),
		between("max_per_digest", r.MaxPerDigest, 1, 1000),
		between("max_pages", r.MaxPages, 1, 1000),
		between("max_event_bytes", r.MaxEventBytes, 1024, 65_536),
	)
}

func between[T cmp.Ordered](field string, value, least, most T) error {
	if value < least || value > most {
		return fielderr.At(fmt.Errorf("%v is not between %v and %v", value, least, most), field)
	}
	return nil
}

// Location returns the time zone that TimeZone names, or UTC if the name is not
// valid.
func (r Rules) Location() *time.Location {
	zone, _ := timezone.Load(r.TimeZone)
	return cmp.Or(zone, time.UTC)
}

// Day returns the local date of t, as in "2006-01-02".
func (r Rules) Day(t time.Time) string { return t.In(r.Location()).Format(time.DateOnly) }

// Sends records the earlier digests, as far as the cooldown and the daily cap
// depend on them.
type Sends struct {
	// Last is when the most recent digest was sent.
	Last time.Time `json:"last,omitzero"`
	// Count is how many digests count towards the daily cap on Day, which is a date as
	// [Rules.Day] returns it.
	Count int    `json:"count,omitempty"`
	Day   string `json:"day,omitempty"`
}

// On returns how many digests count towards the cap on the given day. For a day
// before s.Day it also returns Count, so that setting the clock back does not
// reset the cap.
func (s Sends) On(day string) int {
	if day > s.Day {
		return 0
	}
	return s.Count
}

// Hold is the reason why a digest cannot be sent now.
type Hold string

// The reasons why a digest waits. [NextDelivery] returns only the first three.
const (
	HoldCooldown   Hold = "cooldown"
	HoldQuietHours Hold = "quiet_hours"
	HoldDailyCap   Hold = "daily_cap"
	HoldRetry      Hold = "retry"        // the last attempt failed
	HoldTriage     Hold = "triage"       // an agent is writing the notification
	HoldUnknown    Hold = "unknown_send" // nothing can tell whether a digest arrived
	HoldPaused     Hold = "paused"
)

// NextDelivery returns the earliest time, from now on, at which the rules allow a
// digest to be sent. If that is later than now, it also returns the rule that
// forbids sending now. When several rules do, it prefers the daily cap, then quiet
// hours, then the cooldown.
func NextDelivery(rules Rules, sends Sends, now time.Time) (time.Time, Hold) {
	rules = rules.WithDefaults()
	zone := rules.Location()
	week := rules.quietWeek()
	hold := func(t time.Time) Hold {
		t = t.In(zone)
		switch {
		case sends.Count >= rules.MaxPerDay && sends.On(t.Format(time.DateOnly)) > 0:
			return HoldDailyCap
		case week[t.Weekday()].covers(60*t.Hour() + t.Minute()):
			return HoldQuietHours
		}
		return ""
	}

	at, why := now, hold(now)
	if cooldownEnd := sends.Last.Add(rules.Cooldown); rules.Cooldown > 0 && cooldownEnd.After(now) {
		at, why = cooldownEnd, cmp.Or(why, HoldCooldown)
	}
	// Stepping one minute at a time is simple, and stays correct when the zone's UTC
	// offset changes.
	for hold(at) != "" {
		at = at.Truncate(time.Minute).Add(time.Minute)
	}
	return at, why
}
