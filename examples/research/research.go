// Package research is an agent that answers from a handbook, and can do nothing else.
package research

import (
	"github.com/belay/belay/abilities/sources"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/presets"
)

// Harness returns an agent that cites the given files of a folder.
func Harness(folder string, files ...string) (harness.Definition, error) {
	return presets.Research(sources.Files{Root: folder, Paths: files}).Extend(harness.Definition{ID: "handbook"})
}
