package workspace

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/testkit/testenv"
)

func withAndWithoutNamespaces(t *testing.T, test func(*testing.T, *bench)) {
	full := needSandbox(t)
	for name, system := range map[string]sandbox.Report{"namespaces": full, "Landlock only": {Landlock: full.Landlock}} {
		t.Run(name, func(t *testing.T) {
			pretend(t, system)
			test(t, newBench(t))
		})
	}
}

func TestGoTestPassesInTheSandbox(t *testing.T) {
	testenv.Program(t, "go")
	withAndWithoutNamespaces(t, func(t *testing.T, b *bench) {
		b.put("go.mod", "module example\n\ngo 1.22\n")
		b.put("a_test.go", `package example

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestServer(t *testing.T) {
	t.TempDir()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	if _, err := http.Get(server.URL); err != nil {
		t.Fatal(err)
	}
}
`)
		require.Contains(t, b.ok(sh("go test -count=1 -vet=off ./...")), "ok  \texample")
	})
}

func TestCargoTestPassesInTheSandbox(t *testing.T) {
	testenv.Program(t, "cargo")
	t.Setenv("RUSTUP_HOME", cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(os.Getenv("HOME"), ".rustup")))
	madeUpHome(t)
	withAndWithoutNamespaces(t, func(t *testing.T, b *bench) {
		b.put("Cargo.toml", "[package]\nname = \"example\"\nversion = \"0.1.0\"\nedition = \"2021\"\n")
		b.put("src/lib.rs", `#[test]
fn listens() -> std::io::Result<()> {
    let listener: std::net::TcpListener = std::net::TcpListener::bind("127.0.0.1:0")?;
    std::net::TcpStream::connect(listener.local_addr()?).map(drop)
}
`)
		output := b.ok(sh("cargo test"))
		require.Contains(t, output, "test listens ... ok")
		require.NotContains(t, output, "warning")
	})
}

func BenchmarkShell(b *testing.B) {
	full := sandbox.Probe()
	for name, system := range map[string]sandbox.Report{"off": {}, "sandbox": full, "Landlock only": {Landlock: full.Landlock}} {
		b.Run(name, func(b *testing.B) {
			pretend(b, system)
			for tools := newBench(b); b.Loop(); {
				tools.ok(sh("true"))
			}
		})
	}
}
