package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFaultsAreFoundOnlyForTheSystemThatHasThem(t *testing.T) {
	for _, c := range []struct{ file, source, want string }{
		{"shared.go", `import "syscall"; var _ = syscall.SysProcAttr{Pdeathsig: 9}`, "unknown field Pdeathsig"},
		{"p_darwin.go", `import "fmt"; func f() { fmt.Printf("%d", "text") }`, "wrong type string"},
		{"p_darwin_test.go", `func f() { missing() }`, "undefined: missing"},
	} {
		t.Run(c.file, func(t *testing.T) {
			dir := t.TempDir()
			for name, text := range map[string]string{"go.mod": "module p\ngo 1.26\n", "p.go": "package p", c.file: "package p; " + c.source} {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if err := run([]string{"linux/amd64", dir}); err != nil {
				t.Errorf("got %v, want no fault", err)
			}
			if err := run([]string{"darwin/arm64", dir}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}
