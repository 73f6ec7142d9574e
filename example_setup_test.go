package belay_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	temporalclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/testsuite"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/gmail"
	"github.com/belay/belay/watch/webhook"
)

// scripted is the model of the examples. A real program names a model such as
// "ollama/qwen3".
const scripted = "script/testdata/support.yaml"

var (
	// database is the SQLite file that the examples share.
	database string
	// client is connected to a worker that has the harness "support".
	client *belay.Client
)

// TestMain gives the examples a real Temporal server and a worker. The server is
// the temporal command, so that this package's tests need not link one.
func TestMain(m *testing.M) {
	flag.Parse()
	program, err := exec.LookPath("temporal")
	if err != nil && os.Getenv("CI") == "" {
		fmt.Println("The examples are skipped, because temporal is not on PATH.")
		_ = flag.Set("test.skip", "^Example") // Package testing defines this flag.
		m.Run()
		return
	}
	if err == nil {
		err = runWithWorker(m, program)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func runWithWorker(m *testing.M, program string) error {
	ctx := context.Background()
	home, err := os.MkdirTemp("", "belay-examples-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	server, err := testsuite.StartDevServer(ctx, testsuite.DevServerOptions{
		ExistingPath: program, ExtraArgs: temporaltest.ServerFlags(), LogLevel: "never", Stdout: io.Discard,
		ClientOptions: &temporalclient.Options{Logger: logging.Temporal(zap.NewNop())},
	})
	if err != nil {
		return err
	}
	defer func() { _ = server.Stop() }()

	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TEMPORAL_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"BELAY_HOME": home, "TEMPORAL_ADDRESS": server.FrontendHostPort(), "TEMPORAL_CONFIG_FILE": filepath.Join(home, "absent.toml"),
	} {
		_ = os.Setenv(name, value) // The names and values are valid.
	}
	database = filepath.Join(home, "belay.db")
	if client, err = belay.Connect(ctx, belay.Config{Database: database, TaskQueue: "support"}); err != nil {
		return err
	}
	defer client.Close()
	worker, err := belay.NewWorker(client, belay.WorkerOptions{
		Harnesses: []harness.Definition{support},
		Watches:   belay.WatchOptions{Adapters: watch.Adapters{Sources: []watch.Source{emptyInbox{}}, Destinations: []watch.Destination{noWebhook{}}}},
	})
	if err != nil {
		return err
	}
	defer worker.Stop()
	if err := worker.Start(); err != nil {
		return err
	}
	m.Run()
	return nil
}

// support has a tool that needs no approval, one that does, and one whose outcome
// is never known.
var support = harness.Definition{
	ID:     "support",
	Models: map[string]harness.Model{harness.MainRole: {Name: scripted}},
	Abilities: []harness.Ability{
		harness.NewTool("track", "Say where an order is.", harness.ReadOnly,
			func(context.Context, order) (string, error) { return "It left today.", nil }),
		harness.NewTool("refund", "Pay an order back.", harness.Destructive,
			func(context.Context, order) (string, error) { return "Refunded.", nil }),
		harness.NewTool("ship", "Send an order again.", harness.Destructive,
			func(context.Context, order) (string, error) { return "", harness.ErrUncertain }),
	},
}

// emptyInbox replaces Gmail on the worker, so that the examples reach no service.
type emptyInbox struct{ gmail.Source }

func (emptyInbox) Start(context.Context, watch.Env) (watch.Position, error) {
	return watch.Position{Stream: "inbox", Cursor: "0"}, nil
}

func (emptyInbox) Read(_ context.Context, _ watch.Env, cursor string) (watch.Page, error) {
	return watch.Page{Cursor: cursor}, nil
}

// noWebhook replaces webhooks on the worker. An empty inbox sends it nothing.
type noWebhook struct{ webhook.Destination }

func (noWebhook) Check(context.Context, watch.Env) error { return nil }

// startSupport starts a run of the harness "support".
func startSupport(ctx context.Context, input string) *belay.Run {
	run, err := client.Start(ctx, belay.Request{Harness: "support", Input: input})
	if err != nil {
		log.Fatal(err)
	}
	return run
}

// printResult waits for a run to end, and prints its status and its answer.
func printResult(ctx context.Context, run *belay.Run) {
	result, err := run.Result(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s: %s%s\n", result.Status, result.Text, result.Error)
}

// waitFor returns a run's first event of one type.
func waitFor(ctx context.Context, run *belay.Run, kind harness.EventType) harness.Event {
	for event, err := range run.Events(ctx, 0) {
		if err != nil {
			log.Fatal(err)
		}
		if event.Type == kind {
			return event
		}
	}
	log.Fatalf("run %s ended without the event %s", run.ID(), kind)
	return harness.Event{}
}
