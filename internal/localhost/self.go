package localhost

import "os"

// IsThisProcess reports whether the home's host is in the calling process. Unlike
// [Find], it also knows a host that is still starting.
func IsThisProcess(home string) bool {
	r, err := readRecord(home)
	return err == nil && r.PID == os.Getpid()
}
