// Package research shows how to extend a preset. Its agent answers questions from a
// handbook, and can do nothing else.
package research

import (
	"github.com/belay/belay/abilities/sources"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/presets"
)

// Harness returns an agent that answers from the given files in folder, and cites them.
func Harness(folder string, files ...string) (harness.Definition, error) {
	return presets.Research(sources.Files{Root: folder, Paths: files}).Extend(harness.Definition{ID: "handbook"})
}
