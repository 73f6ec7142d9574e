// Package integration tests the library on a real Temporal server, with real
// databases, worker processes that are killed, and providers faked at the wire.
package integration
