package chaos

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/test/chaos/check"
)

var (
	seedList         = flag.String("seeds", "1", "the seeds, separated by commas; each decides the jobs and the order of the faults in its trials")
	faults           = flag.Int("faults", 40, "how many brief faults to inject into each fleet")
	hostFaults       = flag.Int("host-faults", len(HostMix), "how many faults to inject into each local host")
	spellsOfEachKind = flag.Int("spells", 0, "how many long spells of each kind to add to each fleet; any makes this a full trial")
)

func isFullTrial() bool { return *spellsOfEachKind > 0 }

func seeds(t *testing.T) (all []uint64) {
	for text := range strings.SplitSeq(*seedList, ",") {
		seed, err := strconv.ParseUint(text, 10, 64)
		require.NoError(t, err, "-seeds takes numbers that are separated by commas")
		all = append(all, seed)
	}
	return all
}

func TestNoFaultInAFleetBreaksAPromise(t *testing.T) {
	t.Parallel()
	worker := build(t)
	forEachSeed(t, func(t *testing.T, seed uint64) {
		all := WithSpells(FleetMix.Draw(seed, *faults), *spellsOfEachKind)
		requireSound(t, RunFleet(t, Config{Program: worker, Seed: seed, Faults: all}), len(all), FleetFeatures)
	})
}

func TestNoFaultInTheLocalHostBreaksAPromise(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "git")
	belay := os.Getenv("BELAY_TEST_BINARY")
	if belay == "" {
		belay = goBuild(t, "./cmd/starter")
	}
	forEachSeed(t, func(t *testing.T, seed uint64) {
		requireSound(t, RunHost(t, Config{Program: belay, Seed: seed, Faults: HostMix.Draw(seed, *hostFaults)}), *hostFaults, HostFeatures)
	})
}

func forEachSeed(t *testing.T, trial func(*testing.T, uint64)) {
	for _, seed := range seeds(t) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			trial(t, seed)
		})
	}
}

// requireSound requires that a trial had all its faults and no violation. A full trial must also
// have exercised each of the features.
func requireSound(t *testing.T, report Report, faults int, features []Feature) {
	t.Logf("\n%s", report)
	for _, violation := range report.Violations {
		t.Error(violation)
	}
	require.Equal(t, faults, report.Faults(), "time ran out before every fault had struck")
	require.NotEmpty(t, report.Record.Ledger)
	if isFullTrial() {
		exercised := report.Exercised()
		for _, feature := range features {
			assert.Positive(t, exercised[feature], "the trial had no %s", feature)
		}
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
		if sabotage.fullOnly && !isFullTrial() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			report := RunFleet(t, Config{Program: build(t, sabotage.patches...), Seed: seeds(t)[0], Faults: sabotage.faults, Until: sabotage.breaks})
			at := slices.IndexFunc(report.Violations, func(v check.Violation) bool { return v.Rule == sabotage.breaks })
			require.NotEqual(t, -1, at, "not caught:\n%s%v", report, report.Violations)
			t.Logf("caught after %d faults: %s", report.Faults(), report.Violations[at])
		})
	}
}

func TestDrawnFaultsIncludeEveryFaultAndFollowTheSeed(t *testing.T) {
	for _, mix := range []Mix{FleetMix, HostMix} {
		drawn := mix.Draw(7, len(mix))
		for _, entry := range mix {
			require.Contains(t, drawn, entry.Fault)
		}
		require.Equal(t, mix.Draw(7, 100), mix.Draw(7, 100))
		require.NotEqual(t, mix.Draw(7, 100), mix.Draw(8, 100))
	}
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
	overlay := filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(overlay, []byte(encode(struct{ Replace map[string]string }{replace})), 0o600))
	return goBuild(t, "-overlay", overlay, "./test/chaos/worker")
}

func goBuild(t *testing.T, args ...string) (program string) {
	program = filepath.Join(t.TempDir(), "program")
	cmd := exec.Command(testenv.Program(t, "go"), append([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", program}, args...)...)
	cmd.Dir = testenv.Root()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}
