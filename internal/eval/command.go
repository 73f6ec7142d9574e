package eval

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/belay/belay/abilities/workspace"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/toolname"
)

const (
	defaultCommandTimeout = 5 * time.Minute
	maxCommandTimeout     = 24 * time.Hour
)

// shell returns the same shell tool that agents use. A command check runs code that the
// model wrote, so it needs the same sandbox, environment and limits.
func (a *attempt) shell(ctx context.Context) (harness.Tool, error) {
	binding, err := workspace.Workspace{Access: workspace.Write, Shell: true}.Bind(ctx, &harness.Env{
		Workspace: a.dir, Sandbox: a.Request.Sandbox, AllowNetwork: a.Request.AllowNetwork, StateDir: a.Home,
	})
	for _, tool := range binding.Tools {
		if tool.Name == toolname.Shell {
			return tool, nil
		}
	}
	return harness.Tool{}, cmp.Or(err, errors.New("the workspace has no shell"))
}

func runCommand(ctx context.Context, shell harness.Tool, c Check) (harness.Output, error) {
	timeout := cmp.Or(time.Duration(c.Timeout), defaultCommandTimeout)
	args, err := json.Marshal(struct {
		Command string `json:"command"`
		Seconds int    `json:"timeout_seconds"`
	}{c.Command, int(math.Ceil(timeout.Seconds()))})
	if err != nil {
		return harness.Output{}, err
	}
	key := make([]byte, 16)
	rand.Read(key)
	out, err := shell.Run(harness.WithCall(ctx, harness.Call{Key: hex.EncodeToString(key), Progress: io.Discard}), args)
	if err == nil && out.ExitCode == nil {
		err = out.Failure
	}
	return out, err
}

// checkOutput returns an error if a command's exit status or output is not what c
// expects.
func (c Check) checkOutput(out harness.Output) error {
	switch failure := out.Failure; {
	case failure != nil && failure.Kind != "exit_status":
		return fmt.Errorf("%s\n%s", failure.Message, out.Text)
	case *out.ExitCode != c.ExitCode:
		return fmt.Errorf("it exited with %d\n%s", *out.ExitCode, out.Text)
	case !strings.Contains(out.Text, c.OutputContains):
		return fmt.Errorf("it did not print that\n%s", out.Text)
	}
	return nil
}
