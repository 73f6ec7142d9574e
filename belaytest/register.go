package belaytest

import (
	"cmp"
	"path/filepath"
	"testing"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/belay/belay"
	"github.com/belay/belay/model/script"
)

// Register puts Belay in a test environment of Temporal's own, beside your workflows and
// activities. Use it to test a workflow that calls [workflows.Execute], or an agent whose tools are
// your activities:
//
//	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
//	env.RegisterActivity(Refund)
//	belaytest.Register(t, env, options, belaytest.Script(belaytest.Call("refund", `{"order": "42"}`), belaytest.Say("Refunded.")))
//	env.ExecuteWorkflow(Complaint, "42")
//
// As in [New], the script replaces every built-in provider, and a run that would pause fails. Nobody
// answers approvals, and the environment skips time, so they expire at once.
//
// The client that it returns can read the runs, but cannot start them or send them anything.
func Register(t testing.TB, env worker.Registry, options belay.WorkerOptions, replies script.Script) *belay.Client {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("belaytest: %v", err)
		}
	}
	options.StateDir, options.MaxPause = cmp.Or(options.StateDir, t.TempDir()), cmp.Or(options.MaxPause, -1)
	options.Providers = scriptedProviders(replies, options.Providers)
	c, err := belay.Connect(t.Context(), belay.Config{Database: filepath.Join(t.TempDir(), "belay.db"), Temporal: noTemporal{}})
	must(err)
	t.Cleanup(func() { _ = c.Close() })
	w, err := belay.NewWorker(c, options)
	must(err)
	t.Cleanup(w.Stop)
	must(w.Register(env))
	return c
}

// noTemporal keeps a test's client from reaching any real server. Its methods panic.
type noTemporal struct{ client.Client }
