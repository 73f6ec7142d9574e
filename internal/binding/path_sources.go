package binding

import (
	"context"

	"github.com/belay/belay/harness"
)

// maxPathEntries bounds the entries that one call can bring into the conversation.
const maxPathEntries = 8

// LoadFor returns what the sources have about some paths of the workspace. In place of a source
// that fails, it returns an entry that says so.
func (s *Set) LoadFor(ctx context.Context, paths []string) (entries []harness.Entry) {
	for _, source := range s.sources {
		if source.LoadFor == nil {
			continue
		}
		for _, path := range paths {
			var loaded []harness.Entry
			if err := recoverPanic(func() (err error) { loaded, err = source.LoadFor(ctx, path); return err }); err != nil {
				loaded = []harness.Entry{{Origin: source.ID, Text: "[it could not be loaded: " + err.Error() + "]"}}
			}
			entries = append(entries, loaded...)
		}
	}
	return entries[:min(len(entries), maxPathEntries)]
}
