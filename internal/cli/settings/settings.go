// Package settings reads the user's settings file, and merges it with the flags of a run.
// Flags override environment variables, which override the settings file.
package settings

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/notify"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/quotafile"
	"github.com/belay/belay/internal/text/keyword"
	"github.com/belay/belay/model/endpoint"
	"github.com/belay/belay/watch"
)

// File is the content of the settings file. A field with the same name as a field of
// [belay.Request] is the default of that field in every new run.
type File struct {
	Model           string                   `json:"model"`
	ContextWindow   int                      `json:"context_window"`
	Effort          string                   `json:"effort"`
	Temperature     *float64                 `json:"temperature"`
	MaxOutputTokens int                      `json:"max_output_tokens"`
	Approve         approvals.Mode           `json:"approve"`
	Sandbox         harness.Sandbox          `json:"sandbox"`
	AllowNetwork    bool                     `json:"allow_network"`
	TaskQueue       string                   `json:"task_queue"`
	Budgets         budgets.Limits           `json:"budgets"`
	Prices          map[string]budgets.Price `json:"prices"`

	// The local host reads the fields below when it starts. A command that finds
	// Providers, Quotas, Notify or Watches.Webhooks changed restarts the host.
	Quotas    budgets.Quotas             `json:"quotas"`
	Providers map[string]endpoint.Config `json:"providers"`
	Retention yamlfile.Age               `json:"retention"`
	Watches   struct {
		GmailPush *belay.GmailPush `json:"gmail_push"`
		Webhooks  struct {
			Listen string `json:"listen"`
		} `json:"webhooks"`
	} `json:"watches"`
	// Routes holds what Notify says.
	Notify yamlfile.Node       `json:"notify"`
	Routes []watch.NoticeRoute `json:"-"`
}

// Load returns the settings file in Belay's home, overridden by the environment.
func Load() (File, error) {
	home, err := localhost.Home()
	if err != nil {
		return File{}, err
	}
	s, err := Read(filepath.Join(home, localhost.SettingsFile))
	if err != nil {
		return s, exit.Usage(err)
	}
	return s.WithEnvironment(), nil
}

// WithEnvironment returns the settings with environment variables overriding them.
func (s File) WithEnvironment() File {
	s.Model = cmp.Or(strings.TrimSpace(os.Getenv("BELAY_MODEL")), s.Model)
	return s
}

// Read reads and checks a settings file. A missing or empty file sets nothing.
func Read(path string) (s File, err error) {
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return s, nil
	}
	root, err := yamlfile.ParseFile(path)
	if err != nil {
		return s, err
	}
	if err := root.Decode(&s); err != nil {
		return s, err
	}
	if s.Providers, err = registry.Read(root.At("providers")); err != nil {
		return s, err
	}
	if s.Routes, err = notify.ReadRoutes(s.Notify, filepath.Dir(path)); err != nil {
		return s, err
	}
	if s.Quotas, err = quotafile.Read(root.At("quotas")); err != nil {
		return s, err
	}
	s.Approve, s.Sandbox = keyword.Fold(s.Approve), keyword.Fold(s.Sandbox)
	s.Effort = keyword.Fold(s.Effort)
	main := harness.Model{ContextWindow: s.ContextWindow, Effort: s.Effort, Temperature: s.Temperature, MaxOutputTokens: s.MaxOutputTokens}
	if field, err := fielderr.Split(main.Validate()); err != nil {
		return s, root.At(field...).Errorf("%w", err)
	}
	if _, _, err := net.SplitHostPort(s.Watches.Webhooks.Listen); err != nil && root.At("watches", "webhooks").Exists() {
		return s, root.At("watches", "webhooks").Errorf("listen is %q: write it as HOST:PORT", s.Watches.Webhooks.Listen)
	}
	if push := s.Watches.GmailPush; push != nil {
		if err := push.Validate(); err != nil {
			return s, root.At("watches", "gmail_push").Errorf("%w", err)
		}
	}
	if s.Model != "" {
		if _, _, err := providers.Split(s.Model); err != nil {
			return s, root.At("model").Errorf("%w", err)
		}
	}
	for _, setting := range []struct {
		key   string
		value interface{ Validate() error }
	}{{"approve", s.Approve}, {"sandbox", s.Sandbox}, {"budgets", s.Budgets}} {
		if err := setting.value.Validate(); err != nil {
			return s, root.At(setting.key).Errorf("%w", err)
		}
	}
	return s, nil
}
