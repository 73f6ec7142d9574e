// Package graphs tests graphs, plans and teams on a real Temporal server.
// It has no code of its own.
package graphs
