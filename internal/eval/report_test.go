package eval

import (
	"encoding/json"
	"encoding/xml"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
)

var (
	pass    = Attempt{Outcome: Passed, Turns: 4, Usage: model.Usage{InputTokens: 900, OutputTokens: 100}, Cost: budgets.Cent, DurationMS: 2000}
	fail    = Attempt{Outcome: Failed, Turns: 7, Usage: model.Usage{InputTokens: 3000}, Checks: []CheckResult{{Check: "a < b", Detail: "]]>\x1b[0m"}}}
	errored = Attempt{Outcome: Errored, Error: "bad key"}
)

func reportOf(results ...Result) Report {
	report := Report{Format: reportFormat, Evals: results}
	report.computeSummaries()
	return report
}

func resultOf(name string, attempts ...Attempt) Result { return Result{Name: name, Attempts: attempts} }

func TestTheTableGivesMeans(t *testing.T) {
	assert.Equal(t, `
EVAL  PASSED  RATE  TURNS  TOKENS  COST     TIME
a     1/2     50%   5.5    2000    $0.0050  1s
b     0/1     0%    0.0    0       -        0s
c     0/0     -     -      -       -        -
all   1/3     33%   3.7    1333    $0.0033  700ms

1 of 3 attempts ended in an error, with no verdict. They count as not passed.
`, "\n"+reportOf(resultOf("a", pass, fail), resultOf("b", errored), resultOf("c")).Table())
}

func TestAComparisonTotalsOnlyTheEvalsInBoth(t *testing.T) {
	saved, err := json.Marshal(reportOf(resultOf("up", fail), resultOf("down", pass), resultOf("gone", fail)))
	require.NoError(t, err)
	earlier, err := ReadReport(filepath.Join(folder(t, "r.json", "\ufeff"+string(saved)), "r.json"))
	require.NoError(t, err)

	assert.Equal(t, `
EVAL         RATE       TURNS      TOKENS       COST               CHANGE
up           0% → 100%  7.0 → 4.0  3000 → 1000  - → $0.0100        better
down         100% → 0%  4.0 → 7.0  1000 → 3000  $0.0100 → -        worse
added        100%                                                  new
gone                                                               not run
all in both  50% → 50%  5.5 → 5.5  2000 → 2000  $0.0050 → $0.0050  same
`, "\n"+reportOf(resultOf("up", pass), resultOf("down", fail), resultOf("added", pass)).Comparison(earlier))
}

func TestOtherJSONIsNotTakenForAReport(t *testing.T) {
	for content, want := range map[string]string{"{}": "not the result", "EVAL PASSED": "not the result", `{"format": 2}`: "newer Belay"} {
		_, err := ReadReport(filepath.Join(folder(t, "r.json", content), "r.json"))
		assert.ErrorContains(t, err, want)
	}
}

func TestJUnitTellsFailuresFromErrorsAndStaysXML(t *testing.T) {
	var out strings.Builder
	require.NoError(t, reportOf(resultOf("a", pass, fail, errored)).WriteJUnit(&out))
	var read junitSuites
	require.NoError(t, xml.Unmarshal([]byte(out.String()), &read))

	assert.Equal(t, junitCounts{Name: "a", Tests: 3, Failures: 1, Errors: 1}, read.Suites[0].junitCounts)
	cases := read.Suites[0].Cases
	assert.Nil(t, cases[0].Failure)
	assert.Equal(t, &junitProblem{Message: "expected: a < b", Text: "expected: a < b\n]]>\ufffd[0m\n"}, cases[1].Failure)
	assert.Equal(t, "bad key", cases[2].Error.Message)
}
