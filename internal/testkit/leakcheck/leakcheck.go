// Package leakcheck fails a package's tests if they leave goroutines running.
package leakcheck

import (
	"fmt"
	"os"
	"testing"

	"go.uber.org/goleak"
)

// expected lists the goroutines that are meant to outlive their users.
var expected = []goleak.Option{
	// The two goroutines of an idle HTTP connection, which the transport keeps for reuse.
	goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"),
	goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
	// The clock for the syntax highlighter's timeouts, which stops a second after its last use.
	goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"),
	// These prepare the supervisor of the next shell command, and wait for the process that starts it.
	goleak.IgnoreAnyFunction("github.com/belay/belay/internal/exec/process.startSpare"),
	goleak.IgnoreAnyFunction("github.com/belay/belay/internal/exec/process.reapSpawner"),
}

// Main is a TestMain that runs the tests and then looks for leaked goroutines.
func Main(m *testing.M) { Exit(m.Run()) }

// Exit ends a TestMain that has stopped its own servers. The code is that of
// [testing.M.Run]. Tests that fail may skip their clean-up, so Exit looks for leaks
// only if all have passed.
func Exit(code int) {
	if code == 0 {
		if err := goleak.Find(expected...); err != nil {
			fmt.Fprintln(os.Stderr, "The tests leaked goroutines:", err)
			code = 1
		}
	}
	os.Exit(code)
}
