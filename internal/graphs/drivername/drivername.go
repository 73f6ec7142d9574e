// Package drivername names the drivers that execute graphs, plans, teams, attempts
// and compactions. The names are stored with runs, so they never change.
package drivername

import "strconv"

// The names of the drivers.
const (
	Graph  = "graph"
	Repeat = "graph.repeat"
	Plan   = "plan"
	Team   = "team"
	// The prefix keeps these names from colliding with that of a program's own driver.
	Attempts = "belay.attempts"
	Compact  = "belay.compact"
)

// WithVersion returns the name under which one version of a driver is registered and recorded.
func WithVersion(name string, version int) string {
	if version == 0 {
		return name
	}
	return name + "@" + strconv.Itoa(version)
}
