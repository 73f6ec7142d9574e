// Package testenv finds the programs and data that some tests need and not
// every machine has.
package testenv

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Program returns the path of a program on PATH. Without it the test is
// skipped, or fails if CI is set: CI must run everything.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not on PATH")
	}
	return path
}

// Missing skips a test because the machine lacks something. In CI, which must have
// everything, it fails the test instead.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(what)
	}
	t.Skip(what)
}

// Long skips a test under -short, which "make race" uses. It is for slow tests in which the race
// detector could find nothing more: those of volume, and those that test only other processes.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("this test is long")
	}
}

// Data returns the path of third-party test data, which is kept outside the
// repository in the folder that BELAY_TEST_DATA names. Without it the test is
// skipped.
func Data(t testing.TB, elem ...string) string {
	t.Helper()
	dir := os.Getenv("BELAY_TEST_DATA")
	if dir == "" {
		t.Skipf("set BELAY_TEST_DATA to a folder that holds %s", filepath.Join(elem...))
	}
	path := filepath.Join(append([]string{dir}, elem...)...)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("no test data: %v", err)
	}
	return path
}

// Root returns the root of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// PythonWith returns the Python that BELAY_TEST_PYTHON names, or else the one on PATH. It acts as
// [Program] does unless that Python has the given module.
func PythonWith(t testing.TB, module string) string {
	t.Helper()
	python := Program(t, cmp.Or(os.Getenv("BELAY_TEST_PYTHON"), "python3"))
	if exec.Command(python, "-c", "import "+module).Run() != nil {
		Missing(t, python+" has no module "+module)
	}
	return python
}
