package belaytest

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

// witness is a test that keeps its failures to itself.
type witness struct {
	testing.TB
	failures strings.Builder
	cleanups []func()
}

func (w *witness) Cleanup(f func())                  { w.cleanups = append(w.cleanups, f) }
func (w *witness) Failed() bool                      { return w.failures.Len() > 0 }
func (w *witness) Error(args ...any)                 { fmt.Fprintln(&w.failures, args...) }
func (w *witness) Errorf(format string, args ...any) { w.Error(fmt.Sprintf(format, args...)) }

func (w *witness) Fatalf(format string, args ...any) {
	w.Errorf(format, args...)
	runtime.Goexit()
}

func failures(t *testing.T, test func(testing.TB)) string {
	w := &witness{TB: t}
	var running sync.WaitGroup
	running.Go(func() { test(w) })
	running.Wait()
	for i := range w.cleanups {
		w.cleanups[len(w.cleanups)-1-i]()
	}
	return w.failures.String()
}

func once(run *workflows.Run) (workflows.Text, error) {
	reply, err := run.CallControlModel("main", "", run.Task())
	return reply.Text, err
}

func swallowsErrors(run *workflows.Run) (workflows.Text, error) {
	answer, _ := once(run)
	return answer, nil
}

func retriesForEver(run *workflows.Run) (workflows.Text, error) {
	for {
		if answer, err := once(run); err == nil {
			return answer, nil
		}
	}
}

func rangesOverAMap(run *workflows.Run) (workflows.Text, error) {
	for role := range map[string]bool{"a": true, "b": true} {
		if _, err := run.CallControlModel(role, "", run.Task()); err != nil {
			return workflows.Text{}, err
		}
	}
	return workflows.Literal("Done."), nil
}

func forgetsItsState(run *workflows.Run) (workflows.Text, error) {
	for pass := range 3 {
		if err := run.Checkpoint(pass); err != nil {
			return workflows.Text{}, err
		}
		if _, err := once(run); err != nil {
			return workflows.Text{}, err
		}
	}
	return workflows.Literal("Done."), nil
}

func ignoresCalls(run *workflows.Run) (workflows.Text, error) {
	reply, err := run.CallModel()
	return reply.Text, err
}

func TestTheContractCatchesBadDrivers(t *testing.T) {
	t.Parallel()
	for _, bad := range []struct {
		drive        func(*workflows.Run) (workflows.Text, error)
		clause, want string
	}{
		{swallowsErrors, "honours cancellation", "the run ended as completed"},
		{swallowsErrors, "honours the budget", "the run ended as completed"},
		{retriesForEver, "honours cancellation", "loops without ever waiting"},
		{retriesForEver, "honours the budget", "goes on after 200 errors"},
		{rangesOverAMap, "is deterministic", "is not deterministic"},
		{forgetsItsState, "survives checkpoints", "pass Checkpoint all its state"},
		{once, "takes steering", "never took it up"},
		{ignoresCalls, "ends once", "never dispatched"},
		{func(*workflows.Run) (workflows.Text, error) { panic("oops") }, "ends once", "oops"},
	} {
		t.Run(bad.want, func(t *testing.T) {
			t.Parallel()
			driver := workflows.Driver{Name: "bad", Controls: []workflows.Control{workflows.Steer}, Drive: bad.drive}
			replies := script.Script{Replies: []script.Reply{Call("read", `{}`)}, Control: []script.Reply{Say("Done.")}}
			assert.Contains(t, failures(t, func(t testing.TB) {
				for _, clause := range contract {
					if clause.name == bad.clause {
						clause.check(driverCheck{t, driver, harness.Definition{ID: "test", Driver: harness.Driver{Name: "bad"}}, replies})
					}
				}
			}), bad.want)
		})
	}
}

func TestTheContractAnswersADriversQuestions(t *testing.T) {
	t.Parallel()
	CheckDriver(t, workflows.Driver{Name: "polite", Drive: func(run *workflows.Run) (workflows.Text, error) {
		if _, err := run.AskChoice([]string{"go", "stop"}, workflows.Literal("Shall I?")); err != nil {
			return workflows.Text{}, err
		}
		return once(run)
	}}, harness.Definition{ID: "test"}, script.Script{Control: []script.Reply{Say("Done.")}})
}
