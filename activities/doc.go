// Package activities does all of a run's I/O: model calls, tool calls and writes to the store.
//
// It is not part of Belay's stable API, and may change in any release. Programs should not
// import it: a belay.Worker sets it up.
//
// Temporal may run any activity again, at any point. Each one therefore looks in the store for
// what an earlier attempt has completed, and returns that. [Activities.Register] lists every
// activity with the function that implements it. The packages under internal, from the bottom up:
//
//	step         one attempt at one step: fencing, errors, waiting for people and for admission
//	window       what a request to a model holds, and where compaction may cut it
//	runenv       a run's harness, grants, policies and bound abilities on this worker
//	transcript   adding messages and tool results to the conversation
//	graphstate   the stored progress of a graph
//	continuation what a graph, a plan or a team takes over from the run that it continues
//	changes      checkpoints around effects, and a run's diff, undo and merge
//	finish       ending a run or a cancelled step, leaving nothing open
//	modelcall    one call to a model: request, budget, reply and retries
//	toolcall     one call to a tool: authorization, approval, journal and result
//	turn         the start and end of a turn, and the services of a driver
//	inputs       steering, approvals and other signals
//	graphrun     graphs, repeats, plans and teams
//	maintenance  background work: terminated runs, retention and presence
//
// Each package imports only those that are listed before it.
package activities
