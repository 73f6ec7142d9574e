// Package belay runs AI agents on Temporal. A run survives any crash, never
// repeats an effect, and never exceeds its grants or budget.
//
// A [Client] starts runs and finds them again. A [Run] is the handle of one: it
// gives the run's events and result, and takes steering, approvals and replies. A
// [Worker] executes runs. Client and worker find Temporal and the store as the
// belay command does: see [Config].
//
// The other packages, by what they are for:
//
//   - Defining an agent: harness, with presets and the packages under abilities.
//   - Bounding it: approvals and budgets.
//   - Models: model, and the providers under it.
//   - Other control flow than the agent loop: graph, or a driver from workflows.
//   - Watching a mailbox: watch, and [Client.AddWatch].
//   - Hosting: local for one machine, and belayhttp for an HTTP API.
//   - Testing without a server or a model: belaytest.
package belay
