// Package workflows is the deterministic half of Belay: the Temporal workflow that
// executes every run, and the drivers that decide how a run proceeds. Import it to
// call an agent from a workflow of your own, with [Execute], or to write a [Driver].
//
// # How a run proceeds
//
// The workflow does no I/O, and holds almost no data. Its ID is the run's key, and
// the request, the conversation and the budget are in the store. The workflow only
// decides which activity to schedule next:
//
//  1. The Begin activity returns the run's settings, which name its driver.
//  2. Two things start in the background. The inbox passes signals, such as steering
//     and approvals, to the store. Timers cancel the run when a timeout expires.
//  3. The driver runs. It calls the methods of [Run], and each call is a step: one
//     numbered activity. An activity never waits for a person or a child run. It
//     returns what it needs, and the workflow waits for that and then schedules the
//     same step again.
//  4. When the driver returns, the Finish activity records the result. If the driver
//     returned because of [Run.Checkpoint], the workflow instead continues as new,
//     with an empty history, at point 2.
//
// # Where to start reading
//
// runWorkflow in workflow.go is the outline above. agent.go has the default driver,
// and step.go shows how a step is scheduled.
//
// Temporal replays this code against the histories of open runs. A change to the
// activities, timers or signals that it issues must be guarded by workflow.GetVersion.
package workflows
