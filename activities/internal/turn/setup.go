package turn

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/toolcall"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/toolname"
)

const maxSetupOutputBytes = 1000

// prepareWorktree runs the harness's setup command in the run's own worktree, unless it has
// passed there before.
func prepareWorktree(ctx context.Context, env *runenv.Env, a *step.Attempt) error {
	if !env.Spec.OwnWorktree || env.Definition.Setup == "" {
		return nil
	}
	worktree := env.Worker.Worktree(env.Spec)
	if worktree.Prepared() {
		return nil
	}
	args, err := json.Marshal(struct {
		Command string `json:"command"`
		Network bool   `json:"network"`
	}{env.Definition.Setup, true})
	if err != nil {
		return err
	}
	draft := toolcall.New(a, "setup", toolname.Shell, args)
	draft.ByCompletionPolicy = true // Like a check of the answer, it is the harness's own command.
	call, err := toolcall.Dispatch(ctx, env.Worker, a, draft, toolcall.Node{})
	if err != nil {
		return err
	}
	if failure := call.Output.Failure; failure != nil {
		output := strings.TrimSpace(clip.Tail(call.Output.Text, maxSetupOutputBytes))
		return step.Fail(harness.ReasonToolFailed, "the harness's setup command failed: %s\n%s", failure.Message, output)
	}
	return worktree.MarkPrepared()
}
