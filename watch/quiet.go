package watch

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/config/fielderr"
)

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

// QuietDays gives some days of the week quiet hours of their own. Each is "all day", "none", or a
// range such as "18:00-10:00". A range applies to the clock on that day, so this one covers the day
// until 10:00 and from 18:00.
type QuietDays struct {
	Monday    string `json:"monday,omitempty"`
	Tuesday   string `json:"tuesday,omitempty"`
	Wednesday string `json:"wednesday,omitempty"`
	Thursday  string `json:"thursday,omitempty"`
	Friday    string `json:"friday,omitempty"`
	Saturday  string `json:"saturday,omitempty"`
	Sunday    string `json:"sunday,omitempty"`
}

// byWeekday returns the days in the order of [time.Weekday].
func (d QuietDays) byWeekday() [7]string {
	return [7]string{d.Sunday, d.Monday, d.Tuesday, d.Wednesday, d.Thursday, d.Friday, d.Saturday}
}

func (d QuietDays) validate() error {
	alwaysQuiet := true
	for day, text := range d.byWeekday() {
		quiet, err := parseQuietDay(text)
		if err != nil {
			return fielderr.At(err, strings.ToLower(time.Weekday(day).String()))
		}
		alwaysQuiet = alwaysQuiet && quiet.minutes == minutesPerDay
	}
	if alwaysQuiet {
		return errors.New("the whole week is quiet: pause the watch instead")
	}
	return nil
}

const minutesPerDay = 24 * 60

// quietSpan is some minutes on the clock. After midnight they go on at the start of the same day.
type quietSpan struct{ start, minutes int }

func (s quietSpan) covers(minute int) bool {
	return (minute-s.start+minutesPerDay)%minutesPerDay < s.minutes
}

func (q QuietHours) span() quietSpan {
	start, _ := minuteOfDay(q.Start)
	end, _ := minuteOfDay(q.End)
	return quietSpan{start, (end - start + minutesPerDay) % minutesPerDay}
}

func parseQuietDay(text string) (quietSpan, error) {
	switch strings.ToLower(strings.Join(strings.Fields(text), " ")) {
	case "", "none":
		return quietSpan{}, nil
	case "all day":
		return quietSpan{minutes: minutesPerDay}, nil
	}
	start, end, _ := strings.Cut(text, "-")
	hours := QuietHours{Start: strings.TrimSpace(start), End: strings.TrimSpace(end)}
	if hours.validate() != nil {
		return quietSpan{}, fmt.Errorf(`%.40q is not "all day", "none", or two different times such as "18:00-10:00"`, text)
	}
	return hours.span(), nil
}

// quietWeek returns the quiet hours of each [time.Weekday].
func (r Rules) quietWeek() (week [7]quietSpan) {
	for day, text := range r.QuietDays.byWeekday() {
		week[day] = r.QuietHours.span()
		if text != "" {
			week[day], _ = parseQuietDay(text)
		}
	}
	return week
}
