//go:build !linux

package process

import (
	"os"

	"github.com/belay/belay/internal/exec/sandbox"
)

// Only Linux has spare supervisors, because only there is a program sure to start its own code again.

func useSpare(*sandbox.Plan, []*os.File, func()) bool { return false }

func awaitFiles() (files []*os.File, isSpare bool) { return nil, false }
