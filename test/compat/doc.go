// Package compat holds what released versions left behind, Temporal histories and
// stores, and tests that today's code still replays and opens all of it.
package compat
