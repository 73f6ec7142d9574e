package watcher_test

import (
	"testing"

	"github.com/belay/belay/internal/testkit/storetest"
)

func TestOnEachDatabase(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		for name, test := range map[string]func(*testing.T, *rig){
			"wakes at once announce each event once":              wakesAtOnceAnnounceEachEventOnce,
			"one conversation causes only so many runs a day":     oneConversationCausesOnlySoManyRunsADay,
			"an update needs a higher version and keeps the work": anUpdateNeedsAHigherVersionAndKeepsTheWork,
			"a watch belongs to its tenant and owner":             aWatchBelongsToItsTenantAndOwner,
			"a watch removes its own old triage runs":             aWatchRemovesItsOwnOldTriageRuns,
			"pause keeps everything and delete keeps the log":     pauseKeepsEverythingAndDeleteKeepsTheLog,
			"crashes with a plain destination":                    aCrashAtAnyStepLosesAndRepeatsNothing(destination{}),
			"crashes with one that drops duplicates":              aCrashAtAnyStepLosesAndRepeatsNothing(destination{Idempotent: true}),
			"crashes with one that reconciles":                    aCrashAtAnyStepLosesAndRepeatsNothing(reconciler{}),
		} {
			t.Run(name, func(t *testing.T) { test(t, newRigAt(t, database(t))) })
		}
	})
}
