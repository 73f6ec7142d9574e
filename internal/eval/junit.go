package eval

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
)

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr"`
	Seconds string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes the report as JUnit XML: a suite for each eval, and a case
// for each attempt.
func (r Report) WriteJUnit(w io.Writer) error {
	counts := func(name string, s Summary) junitCounts {
		return junitCounts{Name: name, Tests: s.Attempts, Failures: s.Attempts - s.Passed - s.Errors, Errors: s.Errors}
	}
	all := junitSuites{junitCounts: counts("belay eval", r.Summary)}
	for _, result := range r.Evals {
		suite := junitSuite{junitCounts: counts(result.Name, result.Summary)}
		for _, a := range result.Attempts {
			suite.Cases = append(suite.Cases, newJUnitCase(result, a))
		}
		all.Suites = append(all.Suites, suite)
	}
	data, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, data)
	}
	return err
}

func newJUnitCase(result Result, a Attempt) junitCase {
	c := junitCase{
		Name: fmt.Sprintf("%s #%d", result.Name, a.Number), Class: result.Name, File: result.File,
		Seconds: fmt.Sprintf("%.3f", float64(a.DurationMS)/1000),
	}
	if a.RunID != "" {
		c.Output = fmt.Sprintf("run %s: %d turns, %d tokens", a.RunID, a.Turns, a.Usage.Total())
	}
	switch a.Outcome {
	case Errored:
		c.Error = &junitProblem{Message: a.Error}
	case Failed:
		var text strings.Builder
		for _, failure := range a.failures() {
			fmt.Fprintf(&text, "expected: %s\n%s\n", failure.Check, failure.Detail)
		}
		c.Failure = &junitProblem{Message: "expected: " + a.failures()[0].Check, Text: text.String()}
	}
	return c
}
