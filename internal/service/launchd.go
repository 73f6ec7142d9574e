package service

import (
	"context"
	"errors"
	"fmt"
	"html"
	"os"
	"strconv"
	"strings"
	"time"
)

// launchd manages an agent in the user's login session on macOS.
type launchd struct{ label, file string }

// AbandonProcessGroup keeps commands that agents have started running when the service
// restarts. Without ProcessType, launchd would limit their use of the processor and disk.
const plistFormat = `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- %s -->
<plist version="1.0">
<dict>
	<key>Label</key><string>%s</string>
	<key>ProgramArguments</key>
	<array>
%s	</array>
	<key>EnvironmentVariables</key>
	<dict><key>PATH</key><string>%s</string></dict>
	<key>StandardErrorPath</key><string>%s</string>
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><true/>
	<key>AbandonProcessGroup</key><true/>
	<key>ProcessType</key><string>Interactive</string>
	<key>ExitTimeOut</key><integer>30</integer>
</dict>
</plist>
`

func (l launchd) render(d Definition) string {
	var arguments strings.Builder
	for _, word := range d.Command {
		fmt.Fprintf(&arguments, "\t\t<string>%s</string>\n", html.EscapeString(word))
	}
	return fmt.Sprintf(plistFormat, signature, l.label, &arguments, html.EscapeString(d.Path), html.EscapeString(d.Log))
}

func (launchd) domain() string   { return "gui/" + strconv.Itoa(os.Getuid()) }
func (l launchd) target() string { return l.domain() + "/" + l.label }

func (l launchd) start(ctx context.Context) error {
	if err := l.stop(ctx); err != nil {
		return err
	}
	if _, err := run(ctx, "launchctl", "enable", l.target()); err != nil {
		return err
	}
	_, err := run(ctx, "launchctl", "bootstrap", l.domain(), l.file)
	return err
}

func (l launchd) stop(ctx context.Context) error {
	if !l.loaded(ctx) {
		return ctx.Err()
	}
	// bootout may return, even with an error, while the agent is still exiting. The
	// agent cannot be loaded again until it has gone.
	_, failure := run(ctx, "launchctl", "bootout", l.target())
	for deadline := time.Now().Add(time.Minute); l.loaded(ctx); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("launchd did not stop %s", l.label), failure)
		}
	}
	return ctx.Err()
}

func (l launchd) loaded(ctx context.Context) bool {
	_, err := run(ctx, "launchctl", "print", l.target())
	return err == nil
}

func (launchd) startsAtBoot(context.Context) bool { return false }

func (launchd) enableStartAtBoot(context.Context) error {
	return errors.New("macOS starts a user's agents at login")
}
