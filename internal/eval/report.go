package eval

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
)

const reportFormat = 1

// Report holds the results of all attempts. Users save its JSON form and compare later
// reports with it, so fields may be added but never changed or removed.
type Report struct {
	Format    int       `json:"format"`
	StartedAt time.Time `json:"started_at"`
	// Interrupted is true if some attempts were cancelled or never started. The report
	// leaves those attempts out.
	Interrupted bool     `json:"interrupted,omitempty"`
	Summary     Summary  `json:"summary"`
	Evals       []Result `json:"evals"`
}

// Result holds the attempts at one eval.
type Result struct {
	Name     string    `json:"name"`
	File     string    `json:"file"`
	Summary  Summary   `json:"summary"`
	Attempts []Attempt `json:"attempts"`
}

// Summary counts a group of attempts, and gives their mean turns, tokens, cost and
// duration.
type Summary struct {
	Attempts int `json:"attempts"`
	Passed   int `json:"passed"`
	Errors   int `json:"errors"`
	// PassRate is from 0 to 1. An attempt that ended in an error counts as not passed.
	PassRate float64 `json:"pass_rate"`

	Turns      float64       `json:"mean_turns"`
	Tokens     float64       `json:"mean_tokens"`
	Cost       budgets.Money `json:"mean_cost"`
	DurationMS int64         `json:"mean_duration_ms"`
}

// Outcome is how an [Attempt] ended.
type Outcome string

// The outcomes of an attempt.
const (
	Passed Outcome = "passed"
	Failed Outcome = "failed"
	// Errored means that there is no verdict, as when the model is unreachable.
	Errored Outcome = "error"
)

// Attempt is the result of one run of an eval. Its usage and cost exclude the judge's
// run.
type Attempt struct {
	// Number counts from 1.
	Number  int           `json:"number"`
	Outcome Outcome       `json:"outcome"`
	Error   string        `json:"error,omitempty"`
	Checks  []CheckResult `json:"checks"`

	RunID      string `json:"run_id,omitempty"`
	JudgeRunID string `json:"judge_run_id,omitempty"`
	Model      string `json:"model,omitempty"`
	// Workspace is the path of the attempt's workspace, if [Runner.Keep] preserved it.
	Workspace string `json:"workspace,omitempty"`

	Turns      int           `json:"turns"`
	ToolCalls  int           `json:"tool_calls"`
	ShellCalls int           `json:"shell_calls"`
	Usage      model.Usage   `json:"usage"`
	Cost       budgets.Money `json:"cost"`
	DurationMS int64         `json:"duration_ms"`
}

// CheckResult records whether one check passed and, if it did not, why.
type CheckResult struct {
	Check  string `json:"check"`
	Passed bool   `json:"passed"`
	Detail string `json:"detail,omitempty"`
}

func (a Attempt) failures() []CheckResult {
	return slices.DeleteFunc(slices.Clone(a.Checks), func(c CheckResult) bool { return c.Passed })
}

// Passed reports whether every attempt was made and passed.
func (r Report) Passed() bool { return !r.Interrupted && r.Summary.Passed == r.Summary.Attempts }

func (r *Report) computeSummaries() {
	var all []Attempt
	for i, result := range r.Evals {
		slices.SortFunc(result.Attempts, func(a, b Attempt) int { return a.Number - b.Number })
		r.Evals[i].Summary = summarise(result.Attempts)
		all = append(all, result.Attempts...)
	}
	r.Summary = summarise(all)
}

func summarise(attempts []Attempt) Summary {
	s := Summary{Attempts: len(attempts)}
	for _, a := range attempts {
		switch a.Outcome {
		case Passed:
			s.Passed++
		case Errored:
			s.Errors++
		}
		s.Turns += float64(a.Turns)
		s.Tokens += float64(a.Usage.Total())
		s.Cost += a.Cost
		s.DurationMS += a.DurationMS
	}
	n := max(len(attempts), 1)
	s.PassRate, s.Turns, s.Tokens = float64(s.Passed)/float64(n), s.Turns/float64(n), s.Tokens/float64(n)
	s.Cost, s.DurationMS = s.Cost/budgets.Money(n), s.DurationMS/int64(n)
	return s
}

// ReadReport reads a report that was saved as JSON.
func ReadReport(path string) (Report, error) {
	var report Report
	data, err := os.ReadFile(path)
	if err != nil {
		return report, err
	}
	const how = `save one with "belay eval --output FILE"`
	switch err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &report); {
	case err != nil:
		return report, fmt.Errorf("%s is not the result of an eval (%w): %s", path, err, how)
	case report.Format > reportFormat:
		return report, fmt.Errorf("%s was written by a newer Belay: upgrade this one", path)
	case report.Format < 1:
		return report, fmt.Errorf("%s is not the result of an eval: %s", path, how)
	}
	report.computeSummaries()
	return report, nil
}
