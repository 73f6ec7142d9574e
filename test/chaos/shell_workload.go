package chaos

import (
	"fmt"
	"maps"
	"path/filepath"
	"time"

	"github.com/belay/belay/abilities/workspace"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/test/chaos/check"
	"github.com/belay/belay/test/chaos/settings"
)

// The paths in a shell job's folder.
const (
	// workspaceDir is the job's workspace. Each command appends to its commandLog a line when it
	// begins, and another when it ends.
	workspaceDir = "workspace"
	commandLog   = "log"
	begins, ends = "begins ", "ends "
	// processDir is outside the workspace, where no checkpoint records what a background process
	// writes. The process adds a line to startsFile, and it and its child hold alivePipe open.
	processDir = "process"
	startsFile = processDir + "/starts"
	alivePipe  = processDir + "/alive"
)

// commandTime is long enough for the trial to see that a command is running.
const commandTime = 400 * time.Millisecond

// newShellPlan returns the nth job of a seed for the local host. It is an agent that changes the
// files in its workspace, which is inside dir.
func newShellPlan(seed uint64, n int, dir string) *plan {
	p := blankPlan(seed, n)
	p.request.Definition = &harness.Definition{ID: "shell", Abilities: []harness.Ability{workspace.Workspace{Access: workspace.Write, Shell: true}}}
	p.request.Workspace, p.request.Writable = filepath.Join(dir, workspaceDir), []string{filepath.Join(dir, processDir)}
	p.request.Approve, p.request.MaxOutputTokens = approvals.AllowAll, settings.MaxOutputTokens

	before := check.Files{commandLog: {}, "edited": {Content: "one\ntwo\n"}, "removed": {Content: "old\n"}, "script": {Content: "true\n"}}
	planned := maps.Clone(before)
	p.Workspace = &check.Workspace{Before: before, Planned: planned}

	var calls []fakellm.Call
	if n%2 == 0 {
		p.Workspace.Process = &check.Process{}
		background := fmt.Sprintf("exec 3<> ../%s; echo >> ../%s; sleep %.0f & wait", alivePipe, startsFile, 2*stuckTimeout.Seconds())
		calls = append(calls,
			toolCall("shell", map[string]any{"command": background, "background": true}),
			p.command(fmt.Sprintf("until [ -s ../%s ]; do sleep 0.1; done", startsFile)))
	}
	for _, change := range p.random.Perm(5)[:3] {
		switch change {
		case 0:
			calls = append(calls, p.command("mkdir new && echo made >> new/file"))
			planned["new/file"] = check.File{Content: "made\n"}
		case 1:
			calls = append(calls, p.command("rm removed"))
			delete(planned, "removed")
		case 2:
			calls = append(calls, p.command("chmod +x script && echo false >> script"))
			planned["script"] = check.File{Content: "true\nfalse\n", Executable: true}
		case 3:
			// This edit would succeed again if it were repeated.
			calls = append(calls, toolCall("edit_file", map[string]any{"path": "edited", "old_text": "two", "new_text": "two, three"}))
			planned["edited"] = check.File{Content: "one\ntwo, three\n"}
		case 4:
			calls = append(calls, toolCall("write_file", map[string]any{"path": "written", "content": "text\n"}))
			planned["written"] = check.File{Content: "text\n"}
		}
	}
	var s script
	for _, call := range calls {
		s.rounds = append(s.rounds, []fakellm.Call{call})
	}
	p.request.Input = p.add(s)

	p.cues[p.random.IntN(2*len(calls))] = "steer"
	if n%5 == 2 {
		p.cancelAt(1 + p.random.IntN(2*len(calls)-1))
	}
	return p
}

// command returns a call that runs a shell command as one effect, and adds its lines to the
// planned log. The job must make such calls in the order in which they were planned.
func (p *plan) command(work string) fakellm.Call {
	name := p.nameEffect()
	p.Effects = append(p.Effects, name)
	log := p.Workspace.Planned[commandLog].Content
	p.Workspace.Planned[commandLog] = check.File{Content: log + begins + name + "\n" + ends + name + "\n"}
	command := fmt.Sprintf("echo %s >> %s; %s && sleep %g && echo %s >> %[2]s", begins+name, commandLog, work, commandTime.Seconds(), ends+name)
	return toolCall("shell", map[string]any{"command": command + check.EffectComment + name})
}

func toolCall(name string, arguments map[string]any) fakellm.Call {
	return fakellm.Call{Name: name, Arguments: encode(arguments)}
}
