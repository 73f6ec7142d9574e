package deploy

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/operatorservice/v1"

	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/wire"
)

type service struct {
	Image       string
	Environment map[string]string
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct{ Type, Source, Target string }
}

func composed(t *testing.T, flags ...string) map[string]service {
	var project struct{ Services map[string]service }
	args := append(flags, "--file", "../docker-compose.temporal.yml", "config", "--format", "json")
	require.NoError(t, json.Unmarshal(offline(t, "docker-compose", args...), &project))
	return project.Services
}

func TestComposePublishesOnLoopbackOnly(t *testing.T) {
	var published []string
	for name, service := range composed(t) {
		for _, port := range service.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
			published = append(published, name)
		}
	}
	assert.ElementsMatch(t, []string{"postgres", "temporal", "temporal-ui", "worker"}, published)
}

func TestComposeWorkersAcceptTheirSettings(t *testing.T) {
	services := composed(t)
	for _, name := range []string{"worker", "workspace-worker"} {
		t.Run(name, func(t *testing.T) {
			c := newContainer(t)
			for _, volume := range services[name].Volumes {
				if c.mkdir(volume.Target); volume.Type == "bind" {
					require.NoError(t, os.CopyFS(c.inside(volume.Target), os.DirFS(volume.Source)))
				}
			}
			for variable, value := range services[name].Environment {
				c.setenv(variable, value)
			}
			c.check()
		})
	}
}

func TestComposeWorkersGetAPasswordThatAURLCannotHold(t *testing.T) {
	const password = "p@ss/w:rd#?%zz"
	file := filepath.Join(t.TempDir(), "env")
	require.NoError(t, os.WriteFile(file, []byte("POSTGRES_PASSWORD='"+password+"'\n"), 0o600))
	services := composed(t, "--env-file", file)
	for _, name := range []string{"worker", "workspace-worker"} {
		t.Setenv("PGPASSWORD", services[name].Environment["PGPASSWORD"])
		config, err := pgx.ParseConfig(services[name].Environment["BELAY_DATABASE_URL"])
		require.NoError(t, err)
		assert.Equal(t, []string{"postgres", password}, []string{config.Host, config.Password})
	}
}

func TestImagesHaveTheVersionsThatBelayIsBuiltWith(t *testing.T) {
	services, module := composed(t), read(t, "../go.mod")
	for name, path := range map[string]string{"temporal": "go.temporal.io/server", "temporal-schema": "go.temporal.io/server", "temporal-ui": "ui-server/v2"} {
		_, tag, _ := strings.Cut(services[name].Image, ":")
		assert.True(t, strings.Contains(module, path+" v"+tag+"\n"), "%s is at %s, and go.mod is not", name, tag)
	}
	for _, file := range []string{"../Dockerfile", "../.github/workflows/ci.yml"} {
		assert.Contains(t, read(t, file), "golang:"+regexp.MustCompile(`(?m)^go (.*)`).FindStringSubmatch(module)[1]+"-", file)
	}
}

// The linker ignores a variable that does not exist. The test of "make install" proves the Makefile's.
func TestTheImageRecordsItsCommitAsMakeDoes(t *testing.T) {
	variable := regexp.MustCompile(`-X \S+=`).FindString(read(t, "../Makefile"))
	require.NotEmpty(t, variable)
	assert.Regexp(t, `(?s)\nARG COMMIT\n.*go build.*`+regexp.QuoteMeta(variable+"$COMMIT"), read(t, "../Dockerfile"))
}

func TestTheNamespaceScriptCanRunTwice(t *testing.T) {
	server, namespace := temporaltest.Server(t), "n"+rand.Text()
	for range 2 {
		script := exec.CommandContext(t.Context(), "sh", "compose/temporal/namespace.sh")
		script.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TEMPORAL_ADDRESS=" + server.FrontendHostPort(), "TEMPORAL_NAMESPACE=" + namespace}
		output, err := script.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	attributes, err := server.Client().OperatorService().ListSearchAttributes(t.Context(), &operatorservice.ListSearchAttributesRequest{Namespace: namespace})
	require.NoError(t, err)
	for _, name := range []string{wire.HarnessAttribute, wire.TenantAttribute, wire.SessionAttribute, wire.StateAttribute} {
		assert.Contains(t, attributes.GetCustomAttributes(), name)
	}
}
