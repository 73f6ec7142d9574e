// Package timezone reads the names of time zones in users' files.
package timezone

import (
	"fmt"
	"sync"
	"time"
	_ "time/tzdata" // A worker in an empty container has no zone files.
)

var zones sync.Map // name to *time.Location

// Load returns the zone with an IANA name. The empty name is UTC.
func Load(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	// "Local" is refused because it could differ from one worker to the next.
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("%.80q is not a time zone: use an IANA name, with its capitals, such as Europe/Berlin or America/New_York", name)
	}
	zones.Store(name, zone)
	return zone, nil
}
