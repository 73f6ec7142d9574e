// Package e2e tests the built belay command as a user runs it, against the
// embedded Temporal server.
//
// The tests build the command once, unless BELAY_TEST_BINARY names one.
package e2e
