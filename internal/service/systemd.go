package service

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// systemd manages a unit of the user's own instance of systemd.
type systemd struct{ unit, file string }

const unitFormat = `# %s
[Unit]
Description=Belay's local host
StartLimitIntervalSec=0

[Service]
ExecStart=%s
Environment=%s
# This optional file sets more variables, such as a proxy or a password that a watch uses.
EnvironmentFile=-%%h/.config/belay.env
Restart=always
RestartSec=5
# Commands that agents have started must keep running when the service restarts.
KillMode=process
# One command that runs out of memory must not stop the service.
OOMPolicy=continue

[Install]
WantedBy=default.target
`

func (systemd) render(d Definition) string {
	command := d.Command
	// systemd allows these characters in arguments, but not in the path of the program.
	if strings.ContainsAny(command[0], `"'\$*?[`) {
		command = append([]string{"/bin/sh", "-c", `exec "$0" "$@"`}, command...)
	}
	words := make([]string, len(command))
	for i, word := range command {
		words[i] = quoteForUnit(strings.ReplaceAll(word, "$", "$$")) // Only a command line expands variables.
	}
	return fmt.Sprintf(unitFormat, signature, strings.Join(words, " "), quoteForUnit("PATH="+d.Path))
}

// quoteForUnit makes text one word of a unit file, with no specifiers such as %h.
func quoteForUnit(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(text) + `"`
}

func (s systemd) start(ctx context.Context) error {
	if err := systemctl(ctx, "daemon-reload"); err != nil {
		return fmt.Errorf(`cannot reach systemd (%w): log in as this user directly, not through su or sudo, or have another service manager run "belay serve"`, err)
	}
	// Given a path, systemd finds the unit even if XDG_CONFIG_HOME makes it look elsewhere.
	if err := systemctl(ctx, "enable", s.file); err != nil {
		return err
	}
	return systemctl(ctx, "restart", s.unit)
}

func (s systemd) stop(ctx context.Context) error { return systemctl(ctx, "disable", "--now", s.unit) }

func systemctl(ctx context.Context, args ...string) error {
	_, err := run(ctx, "systemctl", append([]string{"--user"}, args...)...)
	return err
}

// startsAtBoot reports whether the user lingers, which is systemd's word for having
// services without being logged in.
func (systemd) startsAtBoot(ctx context.Context) bool {
	linger, _ := run(ctx, "loginctl", "show-user", strconv.Itoa(os.Getuid()), "--property=Linger", "--value") // An error counts as no.
	return linger == "yes"
}

func (systemd) enableStartAtBoot(ctx context.Context) error {
	uid := strconv.Itoa(os.Getuid())
	if _, err := run(ctx, "loginctl", "--no-ask-password", "enable-linger", uid); err != nil {
		return fmt.Errorf(`%w; to change that, run "sudo loginctl enable-linger %s"`, err, uid)
	}
	return nil
}
