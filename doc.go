// Package belay runs AI agents on Temporal. A run survives any crash, never
// repeats an effect, and never exceeds its grants or budget.
//
// A [Client] starts runs and follows them. A [Worker] executes them, with the
// agents that package harness defines. Both find Temporal and the store as the
// belay command does: see [Config].
package belay
