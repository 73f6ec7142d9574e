// Package eval measures how well a harness and a model do on tasks whose outcome can be
// checked. An [Eval] is one such task. Each attempt at it is an ordinary run in a fresh
// copy of the task's starting files, which are called its fixture.
//
// [Load] reads eval files, and [Runner.Run] attempts them and returns a [Report].
package eval

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/anchor"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/model"
)

const (
	defaultTimeout = 30 * time.Minute
	// A fixture's size is limited because it is copied for every attempt.
	maxFixtureFiles = 50_000
	maxFixtureBytes = 1 << 30
)

// Eval is one task and the checks that decide whether an attempt passes. An eval file
// has the same fields, and its paths are relative to the file's folder.
type Eval struct {
	// Name defaults to the file's name without its extension.
	Name string `json:"name"`
	Task string `json:"task"`
	// OutputSchema, if set, is a JSON Schema that the answer must fit.
	OutputSchema json.RawMessage `json:"output_schema"`
	// Fixture is the folder that the agent gets a copy of. Without it, the
	// workspace starts empty.
	Fixture string `json:"fixture"`
	// HeldOut is a folder of tests that the agent must not see. Its files are copied
	// into the workspace after the run ends, before the first command check.
	HeldOut string  `json:"held_out"`
	Checks  []Check `json:"checks"`
	// Judge is a statement about the work that a model must confirm. The model is asked
	// only if all the checks pass.
	Judge   string  `json:"judge"`
	Budgets Budgets `json:"budgets"`
	// Solution is the path of a model script that passes the eval. It lets the eval
	// itself be tested without a real model.
	Solution string `json:"solution"`

	file string
}

// Budgets limits one attempt. An attempt that needs more fails. For a nil field, the
// harness's own limit applies.
type Budgets struct {
	// MaxTurns counts model calls, those of subagents included.
	MaxTurns      *int           `json:"max_turns"`
	MaxToolCalls  *int           `json:"max_tool_calls"`
	MaxShellCalls *int           `json:"max_shell_calls"`
	MaxTokens     *int           `json:"max_tokens"`
	MaxCost       *budgets.Money `json:"max_cost"`
	// Timeout defaults to 30 minutes.
	Timeout yamlfile.Duration `json:"timeout"`
}

// limits converts the budgets to a run's limits. It reserves nothing for the summary
// that a run normally writes when its budget runs out, because such an attempt has
// already failed.
func (b Budgets) limits() budgets.Limits {
	return budgets.Limits{
		ModelCalls: b.MaxTurns, ToolCalls: b.MaxToolCalls, Tokens: b.MaxTokens, Cost: b.MaxCost,
		FinishingCalls: new(0), FinishingTokens: new(0),
	}
}

// Load reads evals from the given files and folders. It does not search subfolders. Its
// error reports the first mistake in each file.
func Load(paths ...string) ([]Eval, error) {
	var (
		evals    []Eval
		mistakes []error
		named    = map[string]string{}
	)
	for _, path := range paths {
		files, err := filesAt(path)
		mistakes = append(mistakes, err)
		for _, file := range files {
			e, err := load(file)
			if other, taken := named[e.Name]; err == nil && taken {
				err = fmt.Errorf("%s: the name %q is already that of %s: give each eval its own", file, e.Name, other)
			}
			if err != nil {
				mistakes = append(mistakes, err)
				continue
			}
			evals = append(evals, e)
			named[e.Name] = file
		}
	}
	return evals, errors.Join(mistakes...)
}

func filesAt(path string) (files []string, err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there is no %s: name an eval file, or a folder of them", path)
	case err != nil:
		return nil, err
	case !info.IsDir():
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() && name[0] != '.' && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
			files = append(files, filepath.Join(path, name))
		}
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no eval file: they end in .yaml, .yml or .json, and folders inside it are not searched", path)
	}
	return files, err
}

func load(file string) (Eval, error) {
	e := Eval{file: file}
	root, err := yamlfile.ParseFile(file)
	if err != nil {
		return e, err
	}
	if err := root.Decode(&e); err != nil {
		return e, err
	}
	e.Name = cmp.Or(strings.Join(strings.Fields(e.Name), " "), strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)))
	e.Judge = strings.TrimSpace(e.Judge)
	for _, path := range []*string{&e.Fixture, &e.HeldOut, &e.Solution} {
		*path = anchor.Path(filepath.Dir(file), *path)
	}
	return e, e.validate(root)
}

func (e Eval) validate(root yamlfile.Node) error {
	if strings.TrimSpace(e.Task) == "" {
		return root.At("task").Errorf("it is missing: say what the agent should do")
	}
	if err := harness.ValidateInput(model.NewMessage(model.User, e.Task).Parts...); err != nil {
		return root.At("task").Errorf("%w", err)
	}
	if e.OutputSchema != nil {
		if _, err := fielderr.Split(harness.OutputSchema{Schema: e.OutputSchema}.Validate()); err != nil {
			return root.At("output_schema").Errorf("%w", err)
		}
	}
	if err := checkFolder(e.Fixture); err != nil {
		return root.At("fixture").Errorf("%w", err)
	}
	if err := checkFolder(e.HeldOut); err != nil {
		return root.At("held_out").Errorf("%w", err)
	}
	if info, err := os.Stat(e.Solution); e.Solution != "" && (err != nil || info.IsDir()) {
		return root.At("solution").Errorf("%s is not a file: name a model script, from the eval file's folder", e.Solution)
	}
	if slices.Contains(root.Keys(), "judge") && e.Judge == "" {
		return root.At("judge").Errorf("it is blank: say what must be true of the work, or remove it")
	}
	if len(e.Checks) == 0 && e.Judge == "" {
		return root.At("checks").Errorf("there are none, so nothing could fail: add one, such as {command: \"go test ./...\"}")
	}
	for i, check := range e.Checks {
		if err := check.validate(root.At("checks", i), e.Fixture); err != nil {
			return err
		}
	}
	return e.Budgets.validate(root.At("budgets"))
}

func (b Budgets) validate(node yamlfile.Node) error {
	counts := map[string]*int{
		"max_turns": b.MaxTurns, "max_tool_calls": b.MaxToolCalls, "max_shell_calls": b.MaxShellCalls, "max_tokens": b.MaxTokens,
	}
	for _, name := range node.Keys() {
		switch limit := counts[name]; {
		case !node.At(name).Exists():
			return node.At(name).Errorf("it is blank: give a limit, or remove it")
		case limit != nil && *limit < 0, name == "max_cost" && *b.MaxCost < 0:
			return node.At(name).Errorf("it is negative: for the harness's own limit, remove it")
		case name == "timeout" && b.Timeout == 0:
			return node.At(name).Errorf("it leaves no time: write it like 10m")
		}
	}
	return nil
}

// checkFolder returns an error if dir contains special files or is too large to copy
// for each attempt.
func checkFolder(dir string) error {
	if dir == "" {
		return nil
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("%s is not a folder: the path starts at the eval file's folder", dir)
	}
	var files, size int64
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			return fmt.Errorf("%s is not a file, a folder or a link: remove it", filepath.Join(dir, name))
		}
		files, size = files+1, size+info.Size()
		if files > maxFixtureFiles || size > maxFixtureBytes {
			return fmt.Errorf("%s holds over %d files or 1 GiB, too much to copy for each attempt", dir, maxFixtureFiles)
		}
		return nil
	})
}
