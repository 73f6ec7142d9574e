package watch

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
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
	// PollInterval is between a second and a day. The default is 5 minutes.
	PollInterval time.Duration `json:"poll_interval"`
	// Cooldown is the minimum time between two digests. The default is one minute, and
	// a negative value means no cooldown.
	Cooldown time.Duration `json:"cooldown"`
	// MaxPerDay limits the digests that are sent in one day in TimeZone. The default
	// is 20.
	MaxPerDay int `json:"max_per_day"`
	// MaxPerDigest limits the events in one digest. The default is 100.
	MaxPerDigest int `json:"max_per_digest"`
	// MaxPages limits the pages that one poll reads. Later polls read the rest. The
	// default is 5.
	MaxPages int `json:"max_pages"`
	// MaxEventBytes limits the size of an event as JSON. A larger event has its text
	// shortened. The default is 8,192.
	MaxEventBytes int `json:"max_event_bytes"`
}

// QuietHours is the part of each day in which nothing is sent. The zero value has
// no quiet hours.
//
// The times follow the local clock when daylight saving time changes. A quiet hour
// that occurs twice is quiet both times. If the clock jumps over Start or End, the
// quiet hours start or end at the jump.
type QuietHours struct {
	// Start, such as "22:00", is the first quiet minute.
	Start string `json:"start"`
	// End, such as "7:00", is the first minute that is no longer quiet.
	End string `json:"end"`
}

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
		if r.TimeZone == "" {
			return fielderr.At(errors.New("is required with quiet hours: name yours, such as Europe/Berlin"), "time_zone")
		}
	}
	r = r.WithDefaults()
	if _, err := timezone.Load(r.TimeZone); err != nil {
		return fielderr.At(err, "time_zone")
	}
	return cmp.Or(
		between("poll_interval", r.PollInterval, time.Second, 24*time.Hour),
		between("cooldown", max(r.Cooldown, 0), 0, 7*24*time.Hour),
		between("max_per_day", r.MaxPerDay, 1, 1_000_000),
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

func (q QuietHours) validate() error {
	start, err := minuteOfDay(q.Start)
	if err != nil {
		return fielderr.At(err, "start")
	}
	end, err := minuteOfDay(q.End)
	if err != nil {
		return fielderr.At(err, "end")
	}
	if start == end {
		return errors.New("start and end are the same, which could mean always or never: pause the watch, or leave quiet_hours out")
	}
	return nil
}

var timeOfDay = regexp.MustCompile(`^(?:([01]?\d|2[0-3]):([0-5]\d)|24:00)(?::00)?$`)

func minuteOfDay(text string) (int, error) {
	parts := timeOfDay.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%.40q is not a time of day: write hours and minutes, from 0:00 to 23:59", text)
	}
	// For "24:00" both groups are empty, which gives 0, or midnight.
	hour, _ := strconv.Atoi(parts[1])
	minute, _ := strconv.Atoi(parts[2])
	return 60*hour + minute, nil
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
	start, _ := minuteOfDay(rules.QuietHours.Start)
	end, _ := minuteOfDay(rules.QuietHours.End)
	hold := func(t time.Time) Hold {
		const day = 24 * 60
		t = t.In(zone)
		switch minute := 60*t.Hour() + t.Minute(); {
		case sends.Count >= rules.MaxPerDay && sends.On(t.Format(time.DateOnly)) > 0:
			return HoldDailyCap
		case (minute-start+day)%day < (end-start+day)%day:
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
