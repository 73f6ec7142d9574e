// Package drivername names the drivers that execute graphs, plans, teams, attempts
// and compactions. The names are stored with runs, so they never change.
package drivername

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
