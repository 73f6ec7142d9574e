package deploy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/belay/belay/internal/testkit/testenv"
)

// apiServer is a real kube-apiserver and its etcd, on loopback. It has no controllers and no
// nodes, so it validates and stores resources, and runs none.
type apiServer struct {
	dir        string
	kubectlBin string
	// connection holds the flags with which kubectl reaches this server.
	connection []string
}

func startAPIServer(t *testing.T) apiServer {
	s := apiServer{dir: t.TempDir(), kubectlBin: testenv.Program(t, "kubectl")}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	token := rand.Text()
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "tokens.csv"), []byte(token+",test,test\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "key.pem"),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600))

	etcd, peers := fmt.Sprint("http://127.0.0.1:", testenv.FreePort(t)), fmt.Sprint("http://127.0.0.1:", testenv.FreePort(t))
	s.start(t, "etcd", "--data-dir=etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers)
	port := fmt.Sprint(testenv.FreePort(t))
	s.start(t, "kube-apiserver", "--etcd-servers="+etcd, "--cert-dir=.", "--token-auth-file=tokens.csv",
		"--bind-address=127.0.0.1", "--secure-port="+port, "--service-cluster-ip-range=10.96.0.0/24",
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", // The reconciler refuses a loopback address.
		"--service-account-issuer=test", "--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem")

	s.connection = []string{"--server=https://127.0.0.1:" + port, "--certificate-authority=apiserver.crt", "--token=" + token, "--request-timeout=1m"}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		output, err := s.kubectl("", "get", "--raw=/readyz")
		assert.NoError(c, err, output)
	}, 3*time.Minute, 500*time.Millisecond)
	return s
}

// command prepares a program with none of the user's settings, so that it knows of no other cluster.
func (s apiServer) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir}
	return cmd
}

// start runs a server until the test ends, and shows the end of its log if the test fails.
func (s apiServer) start(t *testing.T, program string, args ...string) {
	var log strings.Builder
	cmd := s.command(testenv.Program(t, program), args...)
	cmd.Stderr = &log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: testenv.ProcessGroup(t)}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("the end of %s's log:\n%s", program, log.String()[max(0, log.Len()-2000):])
		}
	})
}

func (s apiServer) kubectl(input string, args ...string) (string, error) {
	cmd := s.command(s.kubectlBin, append(args, s.connection...)...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// apply sends resources to the server. A warning, such as one about a deprecated field, is an error.
func (s apiServer) apply(resources string, flags ...string) (string, error) {
	return s.kubectl(resources, append([]string{"apply", "--server-side", "--validate=strict", "--warnings-as-errors", "--filename=-"}, flags...)...)
}

// podsAsJSON returns the pods that the workloads' controllers would create.
func podsAsJSON(t *testing.T, m manifests, namespace string) string {
	var pods strings.Builder
	for name, template := range m.pods() {
		require.NoError(t, json.NewEncoder(&pods).Encode(core.Pod{
			TypeMeta:   meta.TypeMeta{APIVersion: "v1", Kind: "Pod"},
			ObjectMeta: meta.ObjectMeta{Name: name, Namespace: namespace, Labels: template.Labels},
			Spec:       template.Spec,
		}))
	}
	return pods.String()
}

// KEDA's ScaledObject is left out, because the server lacks the definition that KEDA installs.
// Only its decoding, in built, checks that resource.
func TestARealAPIServerAcceptsTheManifestsAndAdmitsTheirPods(t *testing.T) {
	m, server := built(t), startAPIServer(t)
	namespace := m.namespaces[0].Name

	resources := strings.Join(m.builtIn, "\n")
	output, err := server.apply(resources)
	require.NoError(t, err, output)
	assert.Equal(t, len(m.builtIn), strings.Count(output, " serverside-applied\n"), output)

	// In a cluster, a controller creates this account.
	output, err = server.kubectl("", "create", "serviceaccount", "default", "--namespace="+namespace)
	require.NoError(t, err, output)
	pods := podsAsJSON(t, m, namespace)
	output, err = server.apply(pods, "--dry-run=server")
	require.NoError(t, err, output)
	assert.Contains(t, output, "pod/belay-worker ")
	assert.Contains(t, output, "pod/belay-workspace-0 ")

	for name, c := range map[string]struct{ in, right, wrong, complaint string }{
		"an unknown field":  {resources, `"podManagementPolicy"`, `"podPolicy"`, "podPolicy: field not declared in schema"},
		"an invalid value":  {resources, `"10.0.0.0/8"`, `"10.0.0.0/33"`, "must be a valid CIDR"},
		"a missing volume":  {pods, `"name":"tmp","emptyDir"`, `"name":"temp","emptyDir"`, `Not found: "tmp"`},
		"a pod's privilege": {pods, `"allowPrivilegeEscalation":false`, `"allowPrivilegeEscalation":true`, `is forbidden: violates PodSecurity "restricted`},
	} {
		t.Run("it refuses "+name, func(t *testing.T) {
			output, err := server.apply(strings.ReplaceAll(c.in, c.right, c.wrong), "--dry-run=server")
			assert.Error(t, err)
			assert.Contains(t, output, c.complaint)
		})
	}
}
