// Package gcdelay postpones a program's first garbage collection. Import it for that effect.
//
// The packages that belay links allocate about 20 MB as they are initialised. Go would collect
// about five times on the way, which takes a third of a short command's time.
package gcdelay

import (
	"runtime"
	_ "unsafe" // for go:linkname
)

const (
	defaultPercent = 100
	// Go first collects when the heap reaches that percentage of 4 MB, which here is 40 MB.
	startPercent = 1000
)

// setGCPercent is the function behind debug.SetGCPercent. Go initialises packages in the order
// of their import paths, as far as their imports allow. Importing runtime/debug would make this
// package wait for 400 others, and for three of the collections.
//
//go:linkname setGCPercent runtime/debug.setGCPercent
func setGCPercent(percent int32) (previous int32)

func init() {
	if previous := setGCPercent(startPercent); previous != defaultPercent {
		setGCPercent(previous) // The user has set GOGC.
		return
	}
	// The first collection finds this new object unreachable, and so restores the default. That
	// also works in the supervisor of a shell command, which never reaches main.
	runtime.AddCleanup(new(*byte), func(percent int32) { setGCPercent(percent) }, defaultPercent)
}
