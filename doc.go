// Package belay runs AI agents on Temporal. A run survives any crash, never
// repeats an effect, and never exceeds its grants or budget.
//
// A run is one agent working on one task. A [Client] starts runs and finds them
// again. A [Run] is a handle to a run: use it to read the run's events and result,
// and to send it steering, approvals and replies. A [Worker] executes runs. Clients
// and workers find Temporal and the store in the same way as the belay command; see
// [Config].
//
// The other packages, by purpose:
//
//   - Defining an agent: harness, with presets and the packages under abilities.
//   - Limiting what it may do and spend: approvals and budgets.
//   - Models: model, and the providers under it.
//   - Control flow other than the agent loop: graph, or a driver from workflows.
//   - Watching a mailbox: watch, and [Client.AddWatch].
//   - Hosting: local for one machine, and belayhttp for an HTTP API.
//   - Testing without a server or a model: belaytest.
package belay
