// Package drivername names the drivers that execute graphs, plans and teams. The
// names are stored with runs, so they never change.
package drivername

// The names of the drivers.
const (
	Graph  = "graph"
	Repeat = "graph.repeat"
	Plan   = "plan"
	Team   = "team"
)
