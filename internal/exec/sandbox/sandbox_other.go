//go:build !linux

package sandbox

import (
	"runtime"
	"syscall"
)

func probe() Report {
	return Report{Advice: []string{"there is no sandbox on " + runtime.GOOS + ": run Belay in a Linux container or virtual machine"}}
}

// Isolate does nothing: there is no sandbox on this system.
func (*Plan) Isolate(*syscall.SysProcAttr) {}

// Enter calls start: there is no sandbox on this system.
func (*Plan) Enter(start func() error) error { return start() }

func hostSockets() []string { return nil }
