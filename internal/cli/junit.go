package cli

import (
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"strings"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Details string `xml:",chardata"`
}

// writeJUnit writes results as JUnit XML. It adds a case for what could not run, so that the report is never green when
// the command is not.
func writeJUnit(path string, results []testResult, couldNotRun error) error {
	suite := junitSuite{Name: "tollbar", Failures: countFailed(results)}
	for _, r := range results {
		c := junitCase{Name: r.Name, Class: r.File}
		if f := r.Failure; f != nil {
			c.Failure = &junitProblem{
				fmt.Sprintf("%s:%d: %s", r.File, f.Line, f.Message), strings.Join(f.Details, "\n"),
			}
		}
		suite.Cases = append(suite.Cases, c)
	}
	if couldNotRun == nil && len(results) == 0 {
		couldNotRun = errors.New("there are no tests")
	}
	if couldNotRun != nil {
		suite.Errors = 1
		suite.Cases = append(suite.Cases,
			junitCase{Name: "load", Class: "tollbar", Error: &junitProblem{"could not run", couldNotRun.Error()}})
	}
	suite.Tests = len(suite.Cases)
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   junitSuite
	}{Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(xml.Header+string(text)+"\n"), 0o644)
}
