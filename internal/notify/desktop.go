package notify

import (
	"context"
	"fmt"
	"html"
	"os/exec"
	"runtime"
	"strings"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/watch"
)

// desktop shows a notice on the screen of the worker's own machine.
type desktop struct{}

func (desktop) Type() string    { return "desktop" }
func (desktop) String() string  { return "desktop" }
func (desktop) Validate() error { return nil }

// desktopCommand returns the command that shows a notification. The texts are arguments, and are
// never part of a script.
func desktopCommand(title, body string) []string {
	if runtime.GOOS == "darwin" {
		return []string{"osascript", "-e", "on run argv", "-e", "display notification (item 2 of argv) with title (item 1 of argv)", "-e", "end run", "--", title, body}
	}
	// The body is markup, in which notify-send also reads backslashes as escapes.
	return []string{"notify-send", "--app-name=Belay", "--", title, strings.ReplaceAll(html.EscapeString(body), `\`, `\\`)}
}

func (desktop) Check(context.Context, watch.Env) error {
	_, err := exec.LookPath(desktopCommand("", "")[0])
	return err
}

func (desktop) Send(ctx context.Context, _ watch.Env, delivery watch.Delivery) error {
	words := desktopCommand(delivery.Title(), strings.TrimSpace(strings.TrimPrefix(delivery.Text(), delivery.Title())))
	output, err := exec.CommandContext(ctx, words[0], words[1:]...).CombinedOutput()
	if err != nil && ctx.Err() == nil {
		return watch.NotSent(fmt.Errorf("%s: %w %s", words[0], err, clip.Line(string(output), 200)))
	}
	return err
}
