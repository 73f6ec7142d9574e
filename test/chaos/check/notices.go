package check

import "slices"

// Route is what one webhook for notices received.
type Route struct {
	ID string
	// Idempotent says that the webhook drops a notice whose key it has already seen.
	Idempotent bool
	Notices    []Notice
}

// Notice is one request to a webhook for notices.
type Notice struct {
	Subject
	// Key is the request's idempotency key.
	Key    string `json:"key"`
	Status string `json:"status,omitempty"`
}

// Subject is what a notice is about.
type Subject struct {
	// Event is "waiting", "paused" or "finished".
	Event     string `json:"event"`
	RunID     string `json:"run_id"`
	RequestID string `json:"request_id,omitempty"`
}

// count checks how a route's notices use their keys, and returns the number of keys of each subject.
func (route Route) count(f findings) map[Subject]int {
	byKey, times := map[string]Notice{}, map[Subject]int{}
	for _, notice := range route.Notices {
		switch first, again := byKey[notice.Key]; {
		case !again:
			byKey[notice.Key] = notice
			times[notice.Subject]++
		case first != notice:
			f.add(NoticeKept, "%v and %v share a key, so a webhook would drop one", first.Subject, notice.Subject)
		case !route.Idempotent:
			f.add(NoticeOnce, "%v arrived again", notice.Subject)
		}
	}
	return times
}

// notices compares what a route received with what happened to the runs.
func notices(r Record, route Route, f findings) {
	times, causes := route.count(f), noticeCauses(r)
	for subject, n := range times {
		most := causes[subject]
		// The record has the events of jobs only. Any other run finishes once, and may pause often.
		if _, isJob := causes[Subject{Event: "finished", RunID: subject.RunID}]; !isJob {
			if subject.Event == "paused" {
				continue
			}
			most = max(most, 1)
		}
		if n > most {
			f.add(NoticeOnce, "%v arrived under %d keys, and happened %d times", subject, n, most)
		}
	}

	givenUp := 0
	for _, run := range r.Runs {
		subject := Subject{Event: "finished", RunID: run.ID}
		switch at := slices.IndexFunc(route.Notices, func(n Notice) bool { return n.Subject == subject }); {
		case !run.Finished:
		case at >= 0 && route.Notices[at].Status != run.Status:
			f.add(NoticeKept, "run %s is %s, and its notice says %s", run.ID, run.Status, route.Notices[at].Status)
		case at < 0 && !route.Idempotent && slices.Contains(r.NoticesGivenUp, run.ID):
			givenUp++
		case at < 0:
			f.add(NoticeKept, "%v never arrived", subject)
		}
	}
	// A worker sends one notice at a time to each route.
	if givenUp > r.Interruptions {
		f.add(NoticeKept, "%d notices were given up, and workers were interrupted only %d times", givenUp, r.Interruptions)
	}
	for _, job := range r.Jobs {
		for _, subject := range job.joined().Awaited {
			if route.Idempotent && times[subject] == 0 {
				f.add(NoticeKept, "%v never arrived, although the operator waited for it", subject)
			}
		}
	}
}

// noticeCauses counts the events of the jobs that may each cause one notice.
func noticeCauses(r Record) map[Subject]int {
	causes := map[Subject]int{}
	for _, job := range r.Jobs {
		for _, run := range job.Runs() {
			for _, event := range run.Events {
				switch event.Type {
				case "approval.requested", "input.requested", "effect.unknown":
					causes[Subject{"waiting", run.ID, event.Data.ID}]++
				case "run.paused":
					causes[Subject{Event: "paused", RunID: run.ID}]++
				case "run.finished":
					causes[Subject{Event: "finished", RunID: run.ID}] = 1
				}
			}
		}
	}
	return causes
}
