package upgrade

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakegmail"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/watch"
)

// job is a piece of work that has been started, and stops halfway until it is released. Every effect
// of a run adds a word to the file "log" in its workspace, so a repeated effect shows there.
type job struct {
	halfway func() bool
	release func()
	// check waits for the end of the work, and checks its outcome.
	check func()
}

// work is a job of each kind.
type work []job

// beginWork starts a job of each kind, and waits until all are halfway. Their IDs start with prefix.
func (s *site) beginWork(prefix string) (w work) {
	s.t.Helper()
	for _, kind := range []struct {
		name  string
		start func(id string) job
	}{
		{"command", s.runningCommand}, {"approval", s.pendingApproval}, {"graph", s.unfinishedGraph},
		{"team", s.teamBetweenMembers}, {"watch", s.watchWithQueuedMail},
	} {
		j := kind.start(prefix + "-" + kind.name)
		s.await("the "+kind.name+" to be halfway", j.halfway)
		w = append(w, j)
	}
	return w
}

func (w work) release() {
	for _, j := range w {
		j.release()
	}
}

// finish lets the work go on, and checks that it ends as it would have without an upgrade.
func (s *site) finish(w work) {
	s.t.Helper()
	w.release()
	for _, j := range w {
		j.check()
	}
	assert.Empty(s.t, s.model.repeated(), "these model calls were repeated")
}

// whileHeld waits for as long as the workspace has the file "hold".
const whileHeld = "while [ -e hold ]; do sleep 0.2; done"

// start starts a run in a workspace of its own.
func (s *site) start(id string, command ...string) {
	s.t.Helper()
	s.belay(append(command, "--detach", "--id", id, "--workspace", filepath.Dir(s.write("work/"+id+"/hold", "")))...)
}

func (s *site) removeHold(id string) {
	require.NoError(s.t, os.Remove(filepath.Join(s.dir, "work", id, "hold")))
}

// effects returns the words in a run's log.
func (s *site) effects(id string) []string { return strings.Fields(s.read("work/" + id + "/log")) }

// pending returns the requests of a run that must not have ended.
func (s *site) pending(id string) []harness.Request {
	s.t.Helper()
	info := query[belay.Info](s, "show", id)
	require.Nil(s.t, info.Result, "%s has ended", id)
	return info.Pending
}

// completed waits until a run has completed without a person's help, and checks its events.
func (s *site) completed(id string) harness.Result {
	s.t.Helper()
	var info belay.Info
	s.await("the end of "+id, func() bool {
		info = query[belay.Info](s, "show", id)
		require.Empty(s.t, info.Pending, "%s waits for a person", id)
		return info.Result != nil
	})
	require.Equal(s.t, harness.Completed, info.Result.Status, "%s: %s", id, info.Result.Error)

	var last harness.Event
	for line := range strings.Lines(s.belay("attach", id, "--json")) {
		next := last.Seq + 1
		require.NoError(s.t, json.Unmarshal([]byte(line), &last))
		require.Equal(s.t, next, last.Seq, "the events of %s have a gap", id)
	}
	assert.Equal(s.t, harness.RunFinished, last.Type)
	return *info.Result
}

// runningCommand is an agent that has finished one command, and is in the middle of another.
func (s *site) runningCommand(id string) job {
	s.start(id, "run", "--approve", "all", s.model.learn(id,
		shell("echo first >> log"),
		shell("echo before; echo began >> log; "+whileHeld+"; echo ended >> log; echo after; exit 7"),
		shell("echo last >> log"),
		fakellm.Say("Done.")))
	return job{
		halfway: func() bool { return len(s.effects(id)) == 2 },
		release: func() { s.removeHold(id) },
		check: func() {
			result := s.completed(id)
			assert.Equal(s.t, "Done.", result.Text)
			assert.Equal(s.t, []string{"first", "began", "ended", "last"}, s.effects(id))
			assert.Regexp(s.t, `(?s)status 7.*before\nafter`, s.model.requests(id, 2)[0].Last().Text, "the model gets the command's real outcome")
		},
	}
}

// pendingApproval is an agent whose command waits for a person.
func (s *site) pendingApproval(id string) job {
	s.start(id, "run", s.model.learn(id, shell("echo approved >> log"), fakellm.Say("Done.")))
	var requests []harness.Request
	return job{
		halfway: func() bool {
			requests = s.pending(id)
			return len(requests) > 0
		},
		release: func() {
			assert.Empty(s.t, s.effects(id), "the command ran without its approval")
			s.belay("approve", id, requests[0].ID)
		},
		check: func() {
			assert.Equal(s.t, "Done.", s.completed(id).Text)
			assert.Equal(s.t, []string{"approved"}, s.effects(id))
		},
	}
}

const graphFile = `
name: halfway
state: {passes: 0}
nodes:
  - {id: early, tool: shell, args: {command: "echo early >> log; printf kept"}}
  - id: loop
    depends_on: [early]
    repeat:
      while: state.passes < 3
      max_iterations: 3
      nodes:
        - id: pass
          tool: shell
          args: {command: "echo pass${state.passes} >> log; if [ ${state.passes} = 1 ]; then %s; fi"}
          set: {passes: state.passes + 1}
  - {id: agent, depends_on: [loop], agent: {prompt: %q}}
  - {id: late, inputs_from: [early, agent], tool: shell, args: {command: "echo ${state.early.text} ${state.agent.text} >> log"}}
`

// unfinishedGraph is a graph with a finished node, a loop in its second pass, and two nodes to come.
func (s *site) unfinishedGraph(id string) job {
	task := s.model.learn(id, shell("echo agent >> log"), fakellm.Say("answer"))
	s.start(id, "graph", "run", s.write(id+".yaml", fmt.Sprintf(graphFile, whileHeld, task)), "--approve", "all")
	return job{
		halfway: func() bool { return slices.Contains(s.effects(id), "pass1") },
		release: func() { s.removeHold(id) },
		check: func() {
			assert.Len(s.t, s.completed(id).Nodes, 4)
			assert.Equal(s.t, []string{"early", "pass0", "pass1", "pass2", "agent", "kept", "answer"}, s.effects(id))
		},
	}
}

const teamFile = `
id: pair
extends: coder
driver:
  name: team
  options:
    mode: coordinate
    members: [{name: one, description: Goes first.}, {name: two, description: Goes second.}]
`

// teamBetweenMembers is a team whose first member has reported, and whose leader is in the middle of
// the model call that names the second.
func (s *site) teamBetweenMembers(id string) job {
	delegate := func(member string) fakellm.Reply {
		task := s.model.learn(id+"."+member, shell("echo "+member+" >> log"), fakellm.Say(member+" has finished."))
		return fakellm.Say(fmt.Sprintf(`{"delegate": [{"member": %q, "task": %q}]}`, member, task))
	}
	held, second := make(chan struct{}), delegate("two")
	second.Stall = held
	s.start(id, "run", "--approve", "all", "--harness", s.teamHarness, s.model.learn(id, delegate("one"), second, fakellm.Say(`{"answer": "Done."}`)))
	return job{
		halfway: func() bool { return len(s.model.requests(id, 1)) > 0 },
		release: func() { close(held) },
		check: func() {
			assert.Equal(s.t, "Done.", s.completed(id).Text)
			assert.Equal(s.t, []string{"one", "two"}, s.effects(id))
			assert.Regexp(s.t, `(?s)one has finished.*two has finished`, s.model.requests(id, 2)[0].Messages[0].Text)
		},
	}
}

const watchFile = `
id: %[1]s
source: {type: gmail, mailbox: me@example.com, token_file: %[2]q}
notify: {type: webhook, url: %[3]q}
filter: event.subject.startsWith("%[1]s")
poll_interval: 2s
cooldown: 0s
`

// watchWithQueuedMail is a watch that has announced one message. A second is in a digest that the
// receiver has refused, and a third waits behind that digest. Only the watch's Schedule polls.
func (s *site) watchWithQueuedMail(id string) job {
	hook := newReceiver(s.t)
	var sent []string
	mail := func() {
		sent = append(sent, fmt.Sprint(id, " ", len(sent)))
		s.gmail.Add(fakegmail.Mail{Subject: sent[len(sent)-1]})
	}
	status := func() watch.Status { return query[watch.Status](s, "watch", "show", id) }

	s.belay("watch", "add", s.write(id+".yaml", fmt.Sprintf(watchFile, id, s.gmail.WriteToken(s.t, s.folder("secrets/"+id)), hook.url)))
	mail()
	s.await("the first digest", func() bool { return len(hook.announced()) == 1 })
	hook.down.Store(true)
	mail()
	s.await("a refused digest", func() bool { return len(status().Problems) > 0 })
	mail()
	return job{
		halfway: func() bool { return status().Pending == 2 },
		release: func() {
			mail()
			hook.down.Store(false)
		},
		check: func() {
			delivered := func() bool { return slices.Contains(hook.announced(), sent[len(sent)-1]) && status().Pending == 0 }
			s.await("the queued mail", delivered)
			// One more digest shows that the watch goes on, and does not go back to the earlier mail.
			mail()
			s.await("new mail", delivered)
			assert.Equal(s.t, sent, hook.announced())
			assert.Empty(s.t, status().Problems)
		},
	}
}
