// Package store is Belay's database. It holds what runs and watches must remember,
// apart from the workflow state that Temporal keeps. The same SQL serves SQLite and
// PostgreSQL.
//
// Queries are methods of [Reader], which both [Store] and [Tx] embed. Writes need a
// transaction, from [Store.Update], [Store.UpdateRun] or [Store.UpdateWatch].
//
// # Tables
//
// The folder migrations defines the tables. A tree is a root run together with all the
// child runs below it. These tables belong to a tree, and are deleted with it:
//
//	trees        run.go         the tree's lock, event counter and budget
//	runs         run.go         each run's status and progress
//	events       event.go       the event log, which clients read
//	entries      transcript.go  the messages of each run's conversation
//	compactions  transcript.go  summaries that replace old messages
//	records      record.go      a run's named values, such as its spec and result
//	calls        call.go        tool calls and their results
//	requests     request.go     approvals and questions for a person, with the answers
//	inputs       input.go       what has been sent to a run, such as steering
//	tickets      admission.go   the queue for the limit on concurrent calls
//	notices      notice.go      messages to people that have yet to be sent
//	quota_holds  usage.go       what the tree has reserved against quotas
//	leftovers    orphans.go     calls that may still be running after their run ended
//
// These belong to a user or to one of the user's sessions:
//
//	sessions     create.go      the latest run of each session
//	artifacts    artifact.go    attachments and large outputs
//	allowances   request.go     what a person has approved for the rest of a session
//	documents    document.go    text that abilities keep between sessions
//
// The others are:
//
//	effects             effect.go        the effect journal; see package journal
//	watches             watch.go         each watch's lock, definition and progress
//	watch_proposals     watch.go         definitions that a worker has yet to check
//	watch_* (the rest)  watch_events.go  a watch's pending events, seen IDs and log
//	posts               presence.go      the task queues and workspaces that have workers
//	worker_settings     presence.go      whether the workers of a task queue differ
//	queue_privacy       presence.go      whether the workers of a task queue are private
//	pauses              pause.go         the steps that are paused
//	schedules           schedule.go      what each schedule runs
//	scheduled_runs      schedule.go      which schedule started a run, and for which time
//	daily_usage         usage.go         the usage ledger, which outlives runs
//	closed_sessions     session.go       the sessions whose resources workers should release
//	provider_turns      ratelimit.go     the rate limit of each model provider
//	rate_queue          ratelimit.go     the calls that wait under such a limit
//	temporal_namespace  namespace.go     the Temporal namespace that goes with this store
//
// # Locking
//
// [Store.UpdateRun] first locks the tree's row in the table trees, and holds the lock
// until the transaction ends. All changes to the runs of one tree therefore happen one
// after another, on whichever workers they are made. The event log (event.go), the
// budget (package ledger) and the effect journal all rely on this. A transaction can
// reach the tree's other runs without a second lock, so parents and children cannot
// deadlock. [Store.UpdateWatch] does the same with a watch's row.
//
// On PostgreSQL the lock is SELECT FOR UPDATE, and different trees are written in
// parallel. On SQLite every transaction locks the whole database. In both cases, do
// nothing slow in a transaction, such as calling a model or a tool.
package store
