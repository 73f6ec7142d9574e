package chaos

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/test/chaos/check"
)

var (
	seed             = flag.Uint64("seed", 1, "decides the jobs and the order of the faults")
	faults           = flag.Int("faults", 40, "how many brief faults to inject")
	spellsOfEachKind = flag.Int("spells", 0, "how many long spells of each kind to add")
)

func TestNoFaultBreaksAPromise(t *testing.T) {
	t.Parallel()
	all := WithSpells(RandomFaults(*seed, *faults), *spellsOfEachKind)
	report := Run(t, Config{Worker: build(t), Seed: *seed, Faults: all})
	t.Logf("seed %d\n%s", *seed, report)
	for _, violation := range report.Violations {
		t.Error(violation)
	}
	require.Equal(t, len(all), report.Faults(), "time ran out before every fault had struck")
	require.NotEmpty(t, report.Record.Ledger)
	if *spellsOfEachKind > 0 {
		for _, eventType := range []string{"run.paused", "context.compacted", "plan.revised"} {
			require.Positive(t, report.Count(eventType), "the trial saw no %s", eventType)
		}
		require.Positive(t, report.Continued(), "the trial continued no graph")
	}
}

func TestTheCheckerCatchesASabotagedBuild(t *testing.T) {
	t.Parallel()
	const fence = "checkClaim(ctx context.Context, tx *store.RunTx) error {"
	for name, sabotage := range map[string]struct {
		patches []patch
		faults  []Fault
		breaks  check.Rule
		// fullOnly keeps the sabotage out of the short trial, since each one needs a build.
		fullOnly bool
	}{
		"no journal": {
			patches: []patch{
				{"internal/store/journal/journal.go", "found, busy = held.State, held.LeaseUntil.After(time.Now())", "found = store.Prepared"},
				{"activities/internal/toolcall/dispatch.go", "c.checked = effect.State != store.Executing", "c.checked = true"},
			},
			faults: slices.Repeat([]Fault{{KillWorker, AfterEffect}}, 15), breaks: check.NoRepeat,
		},
		"no fencing": {
			patches: []patch{{"activities/internal/modelcall/budget.go", fence, fence + " if true { return nil };"}},
			faults:  slices.Repeat([]Fault{{FreezeWorker, MidStream}}, 100), breaks: check.EndsOnce,
		},
		"free thinking": {
			patches: []patch{{"internal/providers/transport/watchdog.go", "w.meter.AddOutput(piece)", ""}},
			faults:  slices.Repeat([]Fault{{CutStream, AtRequest}}, 30), breaks: check.Charges, fullOnly: true,
		},
	} {
		if sabotage.fullOnly && *spellsOfEachKind == 0 {
			continue
		}
		t.Run(name, func(t *testing.T) {
			report := Run(t, Config{Worker: build(t, sabotage.patches...), Seed: *seed, Faults: sabotage.faults, Until: sabotage.breaks})
			at := slices.IndexFunc(report.Violations, func(v check.Violation) bool { return v.Rule == sabotage.breaks })
			require.NotEqual(t, -1, at, "not caught:\n%s%v", report, report.Violations)
			t.Logf("caught after %d faults: %s", report.Faults(), report.Violations[at])
		})
	}
}

func TestRandomFaultsIncludeEveryFaultAndFollowTheSeed(t *testing.T) {
	drawn := RandomFaults(7, len(mix))
	for _, entry := range mix {
		require.Contains(t, drawn, entry.Fault)
	}
	require.Equal(t, RandomFaults(7, 100), RandomFaults(7, 100))
	require.NotEqual(t, RandomFaults(7, 100), RandomFaults(8, 100))
	require.Equal(t, newPlan(7, 1, 0).scripts, newPlan(7, 1, 0).scripts)
}

// patch replaces the only occurrence of some text in a source file.
type patch struct{ file, old, replacement string }

// build builds the worker. Patches go into copies of their files, so the product
// needs no switch that turns a safeguard off.
func build(t *testing.T, patches ...patch) string {
	testenv.Program(t, "temporal")
	dir, replace := t.TempDir(), map[string]string{}
	for _, p := range patches {
		original := filepath.Join(testenv.Root(), p.file)
		source, err := os.ReadFile(original)
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(string(source), p.old), "%s must hold %q once: bring the sabotage up to date", p.file, p.old)
		replace[original] = filepath.Join(dir, filepath.Base(p.file))
		require.NoError(t, os.WriteFile(replace[original], []byte(strings.Replace(string(source), p.old, p.replacement, 1)), 0o600))
	}
	overlay, program := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "worker")
	require.NoError(t, os.WriteFile(overlay, []byte(encode(struct{ Replace map[string]string }{replace})), 0o600))
	cmd := exec.Command(testenv.Program(t, "go"), "build", "-buildvcs=false", "-ldflags=-s -w", "-overlay", overlay, "-o", program, "./test/chaos/worker")
	cmd.Dir = testenv.Root()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}
