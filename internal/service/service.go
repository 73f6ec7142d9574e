// Package service registers a command with the user's service manager, which is systemd
// on Linux and launchd on macOS. The manager starts the command after each reboot, and
// again whenever it exits.
//
// The package writes the manager's file itself. The usual library for that,
// github.com/kardianos/service, does not escape "%" in a unit, and has no setting that
// keeps systemd from killing a service's descendants.
package service

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// signature marks the files that this package has written, and so may replace.
	signature = `Written by "belay service install", which will overwrite any changes.`
	// commandTimeout allows for stopping a service, which the managers cut short sooner.
	commandTimeout = 2 * time.Minute
)

// Definition says what a service runs. It must hold no secret, because other programs
// can read it from the service manager.
type Definition struct {
	// Command is the absolute path of a program, and its arguments.
	Command []string
	// Path is the command's PATH.
	Path string
	// Log receives the command's output if the manager keeps no log of its own.
	Log string
}

// manager holds what differs between systemd and launchd.
type manager interface {
	render(Definition) string
	// start makes the manager read the file, and run the service now and after a reboot.
	// It restarts a service that is running.
	start(ctx context.Context) error
	// stop undoes start.
	stop(ctx context.Context) error
	startsAtBoot(ctx context.Context) bool
	enableStartAtBoot(ctx context.Context) error
}

// Service is the service of one home folder. It need not be installed.
type Service struct {
	// Manager is "systemd" or "launchd".
	Manager string
	// Name is the name by which the manager knows the service.
	Name string
	// File is the path of the systemd unit or the launchd property list.
	File string

	manager manager
}

// For returns the service of a home folder, on an operating system as [runtime.GOOS]
// names it. Each home has a service of its own.
func For(goos, home string) (Service, error) {
	user, err := os.UserHomeDir()
	if err != nil {
		return Service{}, fmt.Errorf("find the folder for your services: %w", err)
	}
	name := "belay"
	if home := resolveLinks(home); home != resolveLinks(filepath.Join(user, ".local", "state", "belay")) {
		name = fmt.Sprintf("belay-%.4x", sha256.Sum256([]byte(home)))
	}
	switch goos {
	case "linux":
		unit := name + ".service"
		file := filepath.Join(user, ".config", "systemd", "user", unit)
		return Service{Manager: "systemd", Name: unit, File: file, manager: systemd{unit: unit, file: file}}, nil
	case "darwin":
		label := "local." + name
		file := filepath.Join(user, "Library", "LaunchAgents", label+".plist")
		return Service{Manager: "launchd", Name: label, File: file, manager: launchd{label: label, file: file}}, nil
	}
	return Service{}, fmt.Errorf(`only systemd and launchd are supported, and %s has neither: have its service manager run "belay serve"`, goos)
}

func resolveLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// Installed reports whether the service's file exists. It returns an error if the file
// is one that the user wrote.
func (s Service) Installed() (bool, error) {
	content, err := s.read()
	return content != "", err
}

// read returns the service's file, or "" if there is none.
func (s Service) read() (string, error) {
	content, err := os.ReadFile(s.File)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	case len(content) > 0 && !strings.Contains(string(content), signature):
		return "", fmt.Errorf(`%s was not written by "belay service install": to replace it, stop that service and move the file away`, s.File)
	}
	return string(content), nil
}

// IsCurrent reports whether the service is installed with exactly this definition.
func (s Service) IsCurrent(d Definition) bool {
	content, _ := s.read() // Install reports the error.
	return content == s.manager.render(d)
}

// Install writes the service's file, and starts or restarts the service. If that fails,
// it leaves the file as it was.
func (s Service) Install(ctx context.Context, d Definition) error {
	for _, value := range append([]string{d.Path, d.Log}, d.Command...) {
		if !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
			return fmt.Errorf("a service cannot use %q, because it has a control character or is not UTF-8", value)
		}
	}
	previous, err := s.read()
	if err != nil {
		return err
	}
	if err := s.write(s.manager.render(d)); err != nil {
		return err
	}
	if err = s.manager.start(ctx); err == nil {
		return nil
	}
	if previous != "" {
		return errors.Join(err, s.write(previous))
	}
	_ = s.manager.stop(context.WithoutCancel(ctx)) // This undoes any part of the start that worked.
	return errors.Join(err, os.Remove(s.File))
}

// write replaces the service's file atomically.
func (s Service) write(content string) error {
	if err := os.MkdirAll(filepath.Dir(s.File), 0o755); err != nil {
		return err
	}
	draft := s.File + ".draft"
	defer os.Remove(draft)
	if err := os.WriteFile(draft, []byte(content), 0o644); err != nil {
		return err
	}
	return os.Rename(draft, s.File)
}

// Uninstall stops an installed service and removes its file.
func (s Service) Uninstall(ctx context.Context) error {
	if _, err := s.read(); err != nil {
		return err
	}
	if err := s.manager.stop(ctx); err != nil {
		return err
	}
	return os.Remove(s.File)
}

// StartsAtBoot reports whether the manager runs the user's services while the user is
// not logged in.
func (s Service) StartsAtBoot(ctx context.Context) bool { return s.manager.startsAtBoot(ctx) }

// EnableStartAtBoot tries to make [Service.StartsAtBoot] true. Its error says why the
// service will run only while the user is logged in.
func (s Service) EnableStartAtBoot(ctx context.Context) error {
	if s.StartsAtBoot(ctx) {
		return nil
	}
	return s.manager.enableStartAtBoot(ctx)
}

// run runs one of a manager's programs, and returns what it printed.
func run(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	printed := strings.TrimSpace(string(output))
	if err == nil || errors.Is(err, exec.ErrWaitDelay) { // The latter also means that the program succeeded.
		return printed, nil
	}
	if printed != "" {
		err = errors.New(printed)
	}
	return "", fmt.Errorf("%s %s failed: %w", program, strings.Join(args, " "), err)
}
