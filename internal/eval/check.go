package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/text/clip"
)

// Check is a condition that must hold after a run. Exactly one kind of check is set.
// ExitCode, OutputContains and Timeout are options of Command.
type Check struct {
	Command        string `json:"command"`
	ExitCode       int    `json:"exit_code"`
	OutputContains string `json:"output_contains"`
	// Timeout defaults to 5 minutes.
	Timeout yamlfile.Duration `json:"timeout"`

	// FileNotModified is a path or a glob. No file that matches it may be
	// changed, removed or added.
	FileNotModified string   `json:"file_not_modified"`
	FileExists      string   `json:"file_exists"`
	FileAbsent      string   `json:"file_absent"`
	FileContains    FileText `json:"file_contains"`
	FileLacks       FileText `json:"file_lacks"`

	// AnswerContains and AnswerLacks ignore letter case.
	AnswerContains string `json:"answer_contains"`
	AnswerLacks    string `json:"answer_lacks"`

	// ToolCalled and ToolNotCalled name a tool. Only its calls that have the values in Args, and
	// pass the condition When, count. Times is the exact number of such calls.
	ToolCalled    string          `json:"tool_called"`
	ToolNotCalled string          `json:"tool_not_called"`
	Args          json.RawMessage `json:"args"`
	When          string          `json:"when"`
	Times         *int            `json:"times"`

	// OutputHas is a part of the run's structured output, and OutputSatisfies is a condition on it.
	OutputHas       json.RawMessage `json:"output_has"`
	OutputSatisfies string          `json:"output_satisfies"`
}

// FileText names a file and a text to look for in it. The check fails if the file does
// not exist.
type FileText struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

// optionOwners maps each option to the kinds of check that take it.
var optionOwners = map[string][]string{
	"exit_code": {"command"}, "output_contains": {"command"}, "timeout": {"command"},
	"args": {"tool_called", "tool_not_called"}, "when": {"tool_called", "tool_not_called"}, "times": {"tool_called"},
}

func (c Check) path() string {
	return cmp.Or(c.FileNotModified, c.FileExists, c.FileAbsent, c.FileContains.Path, c.FileLacks.Path)
}

func (c Check) validate(node yamlfile.Node, fixture string) error {
	kinds := node.Without(slices.Collect(maps.Keys(optionOwners))...).Keys()
	switch {
	case len(kinds) == 0:
		return node.Errorf("it checks nothing: give it command, file_not_modified, file_exists, file_absent, " +
			"file_contains, file_lacks, answer_contains, answer_lacks, tool_called, tool_not_called, output_has or output_satisfies")
	case len(kinds) > 1:
		return node.Errorf("it has both %s and %s: make each an item of its own, with a dash", kinds[0], kinds[1])
	}
	kind := kinds[0]
	for _, option := range node.Without(kind).Keys() {
		if owners := optionOwners[option]; !slices.Contains(owners, kind) {
			return node.At(option).Errorf("only a %s has it", strings.Join(owners, " or a "))
		} else if !node.At(option).Exists() {
			return node.At(option).Errorf("it is blank: give it a value, or remove it")
		}
	}
	switch text := cmp.Or(c.FileContains, c.FileLacks); {
	case (kind == "file_contains" || kind == "file_lacks") && (text.Path == "" || text.Text == ""):
		return node.At(kind).Errorf("it needs both path and text")
	case strings.TrimSpace(cmp.Or(c.Command, c.path(), c.AnswerContains, c.AnswerLacks, c.tool(), c.OutputSatisfies)) == "" && !node.At("output_has").Exists():
		return node.At(kind).Errorf("it is blank")
	case c.tool() != "" || c.checksOutput():
		return c.validateBehaviour(node, kind)
	case c.ExitCode < 0 || c.ExitCode > 255:
		return node.At("exit_code").Errorf("an exit code is from 0 to 255")
	case c.Timeout > yamlfile.Duration(maxCommandTimeout):
		return node.At("timeout").Errorf("the most is %s", maxCommandTimeout)
	case c.path() != "" && (!filepath.IsLocal(c.path()) || strings.Contains(c.path(), `\`)):
		return node.At(kind).Errorf("%q is not a path inside the workspace: write it like src/main.go", c.path())
	case kind == "file_not_modified":
		return c.validateGlob(node.At(kind), fixture)
	case strings.Contains(c.path(), "*"):
		return node.At(kind).Errorf("it takes one path, and only file_not_modified takes a glob")
	}
	return nil
}

// validateGlob refuses a FileNotModified pattern that matches no file of the fixture.
// Otherwise a mistyped pattern would make the check always pass.
func (c Check) validateGlob(node yamlfile.Node, fixture string) error {
	if !doublestar.ValidatePattern(c.FileNotModified) {
		return node.Errorf("%q is not a valid glob", c.FileNotModified)
	}
	files, err := fingerprints(fixture, c.protects)
	if err == nil && len(files) == 0 {
		return node.Errorf("the fixture has no file that matches %q: for a file that must not be made, use file_absent", c.FileNotModified)
	}
	return err
}

// protects reports whether FileNotModified matches the named file or a folder that
// contains it.
func (c Check) protects(name string) bool {
	pattern := path.Clean(c.FileNotModified)
	return name == pattern || pattern == "." ||
		doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(pattern+"/**", name)
}

// String describes the condition, as in "main.go exists".
func (c Check) String() string {
	switch {
	case c.Command != "" && c.OutputContains != "":
		return fmt.Sprintf("`%s` exits with %d and prints %q", clip.Line(c.Command, 120), c.ExitCode, c.OutputContains)
	case c.Command != "":
		return fmt.Sprintf("`%s` exits with %d", clip.Line(c.Command, 120), c.ExitCode)
	case c.FileNotModified != "":
		return c.FileNotModified + " is not modified"
	case c.FileExists != "":
		return c.FileExists + " exists"
	case c.FileAbsent != "":
		return c.FileAbsent + " is absent"
	case c.FileContains.Path != "":
		return fmt.Sprintf("%s contains %q", c.FileContains.Path, c.FileContains.Text)
	case c.FileLacks.Path != "":
		return fmt.Sprintf("%s lacks %q", c.FileLacks.Path, c.FileLacks.Text)
	case c.tool() != "" || c.checksOutput():
		return c.describeBehaviour()
	case c.AnswerContains != "":
		return fmt.Sprintf("the answer contains %q", c.AnswerContains)
	}
	return fmt.Sprintf("the answer lacks %q", c.AnswerLacks)
}

// inspect evaluates a check that is not a command. If the check fails, the error says
// why.
func (a *attempt) inspect(ctx context.Context, c Check) error {
	switch {
	case c.tool() != "":
		return a.checkCalls(ctx, c)
	case c.checksOutput():
		return a.checkStructuredOutput(ctx, c)
	case c.FileNotModified != "":
		changed, err := changes(a.eval.Fixture, a.dir, c.protects)
		if err == nil && len(changed) > 0 {
			return errors.New("changed: " + clip.Line(strings.Join(changed, ", "), maxDetailBytes))
		}
		return err
	case c.FileExists != "":
		_, err := a.root.Stat(c.FileExists)
		return err
	case c.FileAbsent != "":
		if _, err := a.root.Lstat(c.FileAbsent); !errors.Is(err, fs.ErrNotExist) {
			return cmp.Or(err, errors.New("it exists"))
		}
		return nil
	case c.path() != "":
		text, err := readText(a.root, c.path())
		if err != nil {
			return err
		}
		return expect(strings.Contains(text, cmp.Or(c.FileContains.Text, c.FileLacks.Text)), c.FileContains.Text != "")
	}
	found := strings.Contains(strings.ToLower(a.answer), strings.ToLower(cmp.Or(c.AnswerContains, c.AnswerLacks)))
	if err := expect(found, c.AnswerContains != ""); err != nil {
		return fmt.Errorf("%w. The answer:\n%s", err, a.answer)
	}
	return nil
}

func expect(found, wanted bool) error {
	switch {
	case found == wanted:
		return nil
	case found:
		return errors.New("the text is there")
	}
	return errors.New("the text is not there")
}

// check evaluates the eval's checks and records their results. Commands run last,
// because they may change the files that the other checks read. An error means that the
// checks could not be completed.
func (a *attempt) check(ctx context.Context) error {
	commands := slices.DeleteFunc(slices.Clone(a.eval.Checks), func(c Check) bool { return c.Command == "" })
	for _, c := range a.eval.Checks {
		if c.Command == "" {
			a.record(c.String(), a.inspect(ctx, c))
		}
	}
	if len(commands) == 0 {
		return nil
	}
	if err := overlay(a.root, a.eval.HeldOut); err != nil {
		a.record("the held-out files can be added", err)
		return nil
	}
	shell, err := a.shell(ctx)
	if err != nil {
		return err
	}
	for _, c := range commands {
		out, err := runCommand(ctx, shell, c)
		if err != nil {
			return fmt.Errorf("run %q: %w", clip.Line(c.Command, 120), err)
		}
		a.record(c.String(), c.checkOutput(out))
	}
	return nil
}
