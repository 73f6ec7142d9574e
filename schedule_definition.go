package belay

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/timezone"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/text/keyword"
)

// maxScheduleIDBytes leaves room in a run's ID for the time, and in its key for its children.
const maxScheduleIDBytes = 64

// ScheduleDefinition says what to run, and when.
type ScheduleDefinition struct {
	// ID is unique within the tenant. Each run's ID is this, a dash and the scheduled time in UTC.
	ID string
	// Cron has the five fields of a crontab, such as "0 3 * * *". It can also be "@hourly",
	// "@daily", "@weekly", "@monthly", "@yearly", or an interval such as "@every 90m".
	Cron string
	// TimeZone is an IANA name, such as Europe/Berlin. The default is UTC.
	TimeZone string
	// Overlap says what happens at a time when the last run has not finished:
	//
	//	skip    no run starts; this is the default
	//	queue   a run starts when the last one finishes, and at most one waits
	//	cancel  the last run is cancelled, and then a run starts
	//	allow   a run starts beside it
	Overlap string
	// Missed says what happens to the times that pass while Temporal is down, as when the local
	// host's machine is off:
	//
	//	run   they come when it is back, under Overlap, so "skip" gives one run; this is the default
	//	skip  they are dropped if they are more than a minute old
	Missed string
	// Run is the request of each run, so its budgets apply to each. It has no ID. Its Environ is
	// kept without the providers' keys, for which each run uses those that its worker has.
	Run Request
}

var overlapPolicies = map[string]enums.ScheduleOverlapPolicy{
	"skip": enums.SCHEDULE_OVERLAP_POLICY_SKIP, "queue": enums.SCHEDULE_OVERLAP_POLICY_BUFFER_ONE,
	"cancel": enums.SCHEDULE_OVERLAP_POLICY_CANCEL_OTHER, "allow": enums.SCHEDULE_OVERLAP_POLICY_ALLOW_ALL,
}

var catchUpWindows = map[string]time.Duration{"run": 365 * 24 * time.Hour, "skip": time.Minute}

// LoadSchedule reads and validates a schedule file. Paths in it are relative to its folder.
func LoadSchedule(path string) (ScheduleDefinition, error) {
	root, err := yamlfile.ParseFile(path)
	if err != nil {
		return ScheduleDefinition{}, err
	}
	var file struct {
		ID       string        `json:"id"`
		Cron     string        `json:"cron"`
		TimeZone string        `json:"time_zone"`
		Overlap  string        `json:"overlap"`
		Missed   string        `json:"missed"`
		Run      yamlfile.Node `json:"run"`
	}
	if err := root.Decode(&file); err != nil {
		return ScheduleDefinition{}, err
	}
	d := ScheduleDefinition{ID: file.ID, Cron: file.Cron, TimeZone: file.TimeZone, Overlap: file.Overlap, Missed: file.Missed}.withDefaults()
	if place, err := fielderr.Split(d.validate()); err != nil {
		return d, root.At(place...).Errorf("%w", err)
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return d, err
	}
	d.Run, err = readRun(root.At("run"), folder)
	return d, err
}

func (d ScheduleDefinition) withDefaults() ScheduleDefinition {
	d.Cron, d.TimeZone = strings.Join(strings.Fields(keyword.Fold(d.Cron)), " "), cmp.Or(strings.TrimSpace(d.TimeZone), "UTC")
	d.Overlap, d.Missed = cmp.Or(keyword.Fold(d.Overlap), "skip"), cmp.Or(keyword.Fold(d.Missed), "run")
	return d
}

// validate checks all but the request.
func (d ScheduleDefinition) validate() error {
	_, zoneErr := timezone.Load(d.TimeZone)
	switch {
	case !runid.Valid(d.ID) || len(d.ID) > maxScheduleIDBytes:
		return fielderr.At(fmt.Errorf("a schedule needs an ID of up to %d letters, digits and ._@+-, starting with a letter or digit", maxScheduleIDBytes), "id")
	case zoneErr != nil:
		return fielderr.At(zoneErr, "time_zone")
	case overlapPolicies[d.Overlap] == 0:
		return fielderr.At(fmt.Errorf("%.80q is not one of skip, queue, cancel and allow", d.Overlap), "overlap")
	case catchUpWindows[d.Missed] == 0:
		return fielderr.At(fmt.Errorf("%.80q is neither run nor skip", d.Missed), "missed")
	case d.Run.ID != "":
		return fielderr.At(errors.New("each run gets an ID of its own, so the request cannot have one"), "run")
	}
	return fielderr.At(checkCron(d.Cron), "cron")
}

// checkCron refuses the forms that Temporal would read in another way than cron does. Temporal
// checks the values of the fields.
func checkCron(cron string) error {
	const dayOfMonth, dayOfWeek = 2, 4
	fields := strings.Fields(cron)
	switch {
	case slices.Contains([]string{"@hourly", "@daily", "@weekly", "@monthly", "@yearly"}, cron):
	case len(fields) == 2 && fields[0] == "@every":
		if every, err := time.ParseDuration(fields[1]); err != nil || every < time.Second || every%time.Second != 0 {
			return errors.New("@every takes a whole number of seconds, minutes or hours, such as 90m")
		}
	case len(fields) != 5 || strings.ContainsAny(cron, "#=@"):
		return errors.New(`write five fields, for the minute, hour, day of the month, month and day of the week, such as "0 3 * * *"`)
	case fields[dayOfMonth] != "*" && fields[dayOfWeek] != "*":
		return errors.New("it limits both the day of the month and the day of the week, which could mean either or both: set one to *")
	}
	return nil
}
