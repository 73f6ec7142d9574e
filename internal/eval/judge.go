package eval

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/plainjson"
	"github.com/belay/belay/presets"
)

const (
	judgeTimeout = 10 * time.Minute
	judgeCalls   = 3 // allows for retries after an empty reply
	// maxDiffedBytes is the largest file that is diffed, because the cost of a diff can
	// grow with the square of the file's size.
	maxDiffedBytes = 256 << 10
)

//go:embed judge.md
var judgeInstructions string

var errTooLarge = errors.New("the change is too large to show to a judge")

// judge asks a model whether the work satisfies [Eval.Judge]. It returns nil only if
// the model clearly says yes. If the judge's run fails or its reply is malformed, the
// work is not accepted.
func (a *attempt) judge(ctx context.Context, diff string) error {
	material, err := plainjson.Marshal(struct {
		Rubric string `json:"rubric"`
		Task   string `json:"task"`
		Answer string `json:"answer"`
		Diff   string `json:"diff"`
	}{a.eval.Judge, a.eval.Task, a.answer, diff})
	if err != nil {
		return err
	}

	req := belay.Request{
		Input: judgeInstructions + string(material), Harness: presets.Base().ID, Grants: harness.Grants{Tools: []string{}},
		Model: cmp.Or(a.JudgeModel, a.result.Model), Prices: a.Request.Prices, TaskQueue: a.Request.TaskQueue,
		Budgets: budgets.Limits{ModelCalls: new(judgeCalls)}, Timeout: judgeTimeout,
	}
	if a.JudgeModel == "" {
		req.ContextWindow = a.Request.ContextWindow
	}
	run, err := a.start(ctx, req)
	if err != nil {
		return fmt.Errorf("the judge could not be asked: %w", err)
	}
	a.result.JudgeRunID = run.ID()
	result, err := run.Result(ctx)
	if err != nil {
		return errors.Join(err, cancelAndWait(ctx, run))
	}
	if result.Status != harness.Completed {
		return fmt.Errorf("the judge's run %s: %s", result.Status, result.Error)
	}
	return readVerdict(result.Text)
}

func readVerdict(reply string) error {
	text := strings.TrimSpace(reply)
	if fenced, ok := strings.CutPrefix(text, "```"); ok {
		text = strings.TrimSuffix(strings.TrimPrefix(fenced, "json"), "```")
	}
	var verdict struct {
		Pass   *bool  `json:"pass"`
		Reason string `json:"reason"`
	}
	switch err := json.Unmarshal([]byte(text), &verdict); {
	case err != nil || verdict.Pass == nil:
		return fmt.Errorf("the judge's reply is not a verdict:\n%s", reply)
	case !*verdict.Pass:
		return errors.New(cmp.Or(verdict.Reason, "the judge gave no reason"))
	}
	return nil
}

// diff returns what the agent changed, as a unified diff.
func (a *attempt) diff() (string, error) {
	changed, err := changes(a.eval.Fixture, a.dir, func(string) bool { return true })
	if err != nil {
		return "", err
	}
	var diff strings.Builder
	for _, name := range changed {
		before, errBefore := textOrNothing(a.eval.Fixture, name)
		after, errAfter := textOrNothing(a.dir, name)
		switch both := before + after; {
		case errBefore != nil || errAfter != nil || !utf8.ValidString(both) || strings.ContainsRune(both, 0):
			fmt.Fprintf(&diff, "%q changed, and is not a text file.\n", name)
		case max(len(before), len(after)) > maxDiffedBytes:
			return "", fmt.Errorf("%w: %s is over 256 KiB", errTooLarge, name)
		default:
			diff.WriteString(cmp.Or(udiff.Unified("a/"+name, "b/"+name, before, after), fmt.Sprintf("%q changed, but not its text.\n", name)))
		}
		if diff.Len() > harness.MaxInputBytes {
			return "", fmt.Errorf("%w: its diff is over 64 KiB", errTooLarge)
		}
	}
	return diff.String(), nil
}

func textOrNothing(dir, name string) (string, error) {
	if dir == "" {
		return "", nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	text, err := readText(root, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return text, err
}
