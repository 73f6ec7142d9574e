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

// ownFolder is a worktree or a clone.
type ownFolder interface {
	Prepared() bool
	MarkPrepared() error
}

// prepareFolder runs the harness's setup command in a folder that Belay has made for the run.
func prepareFolder(ctx context.Context, env *runenv.Env, a *step.Attempt) error {
	switch {
	case env.Definition.Setup == "":
		return nil
	case env.Spec.OwnWorktree:
		return runSetup(ctx, env, a, env.Worker.Worktree(env.Spec))
	case env.Spec.Repository != "" && a.Run.Key.Depth() == 0:
		clone, err := env.Worker.Clone(ctx, a.Run)
		if err != nil {
			return err
		}
		return runSetup(ctx, env, a, clone)
	}
	return nil
}

// runSetup runs the setup command, unless it has passed in the folder before.
func runSetup(ctx context.Context, env *runenv.Env, a *step.Attempt, folder ownFolder) error {
	if folder.Prepared() {
		return nil
	}
	confinement := env.Worker.Confinement
	args, err := json.Marshal(struct {
		Command string `json:"command"`
		Network bool   `json:"network"`
	}{env.Definition.Setup, confinement == nil || confinement.AllowNetwork})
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
	return folder.MarkPrepared()
}
