package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/fielderr"
	"github.com/belay/belay/internal/host"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/yamlfile"
)

const settingsFile = "config.yaml"

// settings is the settings file. A field with the same name as a field of
// [belay.Request] is the default of that field in every new run.
type settings struct {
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

	// Retention and Watches are read by the local host when it starts.
	Retention yamlfile.Age `json:"retention"`
	Watches   struct {
		GmailPush *belay.GmailPush `json:"gmail_push"`
	} `json:"watches"`
}

// settings returns what the environment sets, over what the home's file does.
func (a *app) settings() (settings, error) {
	if a.config != nil {
		return *a.config, nil
	}
	home, err := host.Home()
	if err != nil {
		return settings{}, err
	}
	s, err := readSettings(filepath.Join(home, settingsFile))
	if err != nil {
		return s, usageError{err}
	}
	if name := strings.TrimSpace(os.Getenv("BELAY_MODEL")); name != "" {
		s.Model = name
	}
	a.config = &s
	return s, nil
}

func readSettings(path string) (s settings, err error) {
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
	s.Approve, s.Sandbox = fold(s.Approve), fold(s.Sandbox)
	s.Effort = fold(s.Effort)
	main := harness.Model{ContextWindow: s.ContextWindow, Effort: s.Effort, Temperature: s.Temperature, MaxOutputTokens: s.MaxOutputTokens}
	if field, err := fielderr.Split(main.Validate()); err != nil {
		return s, root.At(field...).Errorf("%w", err)
	}
	at := func(key string, err error) error {
		if err != nil {
			return root.At(key).Errorf("%w", err)
		}
		return nil
	}
	if push := s.Watches.GmailPush; push != nil && push.Validate() != nil {
		return s, root.At("watches", "gmail_push").Errorf("%w", push.Validate())
	}
	if s.Model != "" {
		_, _, err = providers.Split(s.Model)
	}
	return s, cmp.Or(at("model", err), at("approve", s.Approve.Validate()), at("sandbox", s.Sandbox.Validate()), at("budgets", s.Budgets.Validate()))
}

// fold puts a keyword as people type it into its one form.
func fold[T ~string](word T) T { return T(strings.ToLower(strings.TrimSpace(string(word)))) }
