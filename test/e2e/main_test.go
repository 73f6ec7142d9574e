package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/belay/belay/internal/testkit/testenv"
)

// binary is the belay command under test.
var binary = os.Getenv("BELAY_TEST_BINARY")

func TestMain(m *testing.M) {
	// Under nohup, the commands would otherwise ignore a closed terminal too.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	if binary == "" {
		dir, err := os.MkdirTemp("", "belay-e2e-")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		binary = filepath.Join(dir, "belay")
		build := exec.Command("go", "build", "-o", binary, "./cmd/starter")
		build.Dir = testenv.Root()
		if output, err := build.CombinedOutput(); err != nil {
			panic(fmt.Sprintf("build belay: %v\n%s", err, output))
		}
	}
	m.Run()
}
