package terminal

import "golang.org/x/sys/unix"

// flushInput discards what a terminal has received and no process has read.
func flushInput(fd int) error { return unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIFLUSH) }
