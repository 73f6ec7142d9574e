package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// scramble makes random changes. There are few names, so that a path often changes its kind. A
// change that the system refuses is simply not made.
func (f *fixture) scramble(random *rand.Rand, changes int) {
	root, err := os.OpenRoot(f.Path)
	require.NoError(f.t, err)
	defer root.Close()
	names := []string{"a", "b", "a b", "q\"\\\n", "\xff", ".gitmodules"}
	path := func() (name string) {
		for range 1 + random.IntN(3) {
			name = filepath.Join(name, names[random.IntN(len(names))])
		}
		return name
	}
	for range changes {
		name := path()
		_ = root.MkdirAll(filepath.Dir(name), 0o755)
		if random.IntN(3) == 0 {
			_ = root.RemoveAll(name)
		}
		switch random.IntN(7) {
		case 0, 1, 2:
			_ = root.WriteFile(name, fmt.Appendf(nil, []string{"%d\n", "%d\r\n", "\x00%d", "%.0d"}[random.IntN(4)], random.IntN(5)), 0o644)
		case 3:
			_ = root.Symlink([]string{path(), "/absent", ".."}[random.IntN(3)], name)
		case 4:
			_ = root.Mkdir(name, 0o755)
		case 5:
			_ = root.Rename(path(), name)
		case 6:
			if info, err := root.Lstat(name); err == nil && info.Mode()&fs.ModeSymlink == 0 {
				_ = root.Chmod(name, []fs.FileMode{0o700, 0o555, 0o775, 0o755 | fs.ModeSetgid}[random.IntN(4)])
			}
		}
	}
}

// applyWithCrashes stops before a random write, again and again, until the plan is complete.
func (f *fixture) applyWithCrashes(random *rand.Rand, plan Span) {
	crash := errors.New("crash")
	for attempt := 0; ; attempt++ {
		steps := random.IntN(2 + attempt*attempt)
		skipped, err := f.apply(f.t.Context(), plan, func() error {
			if steps--; steps < 0 {
				return crash
			}
			return nil
		})
		if !errors.Is(err, crash) {
			require.NoError(f.t, err)
			require.Empty(f.t, skipped)
			return
		}
	}
}

func TestARevertRestoresBytesModesAndLinksWhereverItCrashes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, f := rand.New(rand.NewPCG(seed, 1)), newFixture(t, "")
			f.scramble(random, 25)
			var states []map[string]string
			for range 3 {
				states = append(states, f.contents())
				f.during(func() { f.scramble(random, 10) })
				if random.IntN(4) == 0 { // A crash can lose the index.
					require.NoError(t, os.Truncate(f.repository().path(indexFile), 10))
				}
			}
			final, back := f.contents(), random.IntN(len(states))

			undo := f.plan(f.spans[back:]...)
			require.Empty(t, undo.Conflicts)
			f.applyWithCrashes(random, undo.Span)
			require.Equal(t, states[back], f.contents())

			f.applyWithCrashes(random, f.plan(undo.Span).Span)
			require.Equal(t, final, f.contents())
		})
	}
}

func TestEvenAForcedRevertAmongAUsersChangesCanBeUndone(t *testing.T) {
	t.Parallel()
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, f := rand.New(rand.NewPCG(seed, 2)), newFixture(t, "")
			f.scramble(random, 25)
			for range 2 {
				f.during(func() { f.scramble(random, 10) })
				f.scramble(random, 10)
			}
			final := f.contents()

			undo := f.plan(f.spans...)
			f.applyWithCrashes(random, undo.Span)
			require.Equal(t, undo.After.Tree, f.checkpoint().Tree)
			f.applyWithCrashes(random, f.plan(undo.Span).Span)
			require.Equal(t, final, f.contents())
		})
	}
}
