//go:build !unix

package mcp

import (
	"os"
	"os/exec"
)

// Without process groups, only the server itself can be ended.

func leadGroup(*exec.Cmd) {}

func terminateGroup(leader *os.Process) { _ = leader.Kill() }

func killGroup(leader *os.Process) { _ = leader.Kill() }
