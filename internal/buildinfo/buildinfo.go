// Package buildinfo says which source code the running program was built from.
package buildinfo

import (
	"cmp"
	"runtime/debug"
	"strings"
)

// commit is set through the linker by the Makefile and the Dockerfile. It overrides the commit
// that Go recorded, which is missing from a build without a repository or with -buildvcs=false.
var commit string

const (
	// hashLength is the length of the commit's hash in one of Go's pseudo-versions.
	hashLength = 12
	dirty      = "+dirty"
)

// Version returns the version of the program's main module, or "(devel)" if Go recorded none.
// If the commit is known and that version does not already name it, the commit follows, as in
// "v1.2.0 commit 0123456789ab". The suffix "+dirty" marks a build with uncommitted changes.
func Version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	return describe(info, commit)
}

func describe(info *debug.BuildInfo, linkedCommit string) string {
	version := cmp.Or(info.Main.Version, "(devel)")
	hash, modified := strings.CutSuffix(cmp.Or(linkedCommit, recordedCommit(info)), dirty)
	hash = hash[:min(len(hash), hashLength)]
	if hash == "" || strings.Contains(version, hash) {
		return version
	}
	if modified {
		hash += dirty
	}
	return version + " commit " + hash
}

// recordedCommit returns the commit that the go command recorded, or "" if there is none.
func recordedCommit(info *debug.BuildInfo) string {
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	if settings["vcs.modified"] == "true" {
		return settings["vcs.revision"] + dirty
	}
	return settings["vcs.revision"]
}
