// Package fleet tests several workers that share one Temporal server and one
// PostgreSQL store, as they do in a fleet.
package fleet
