package local

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"
	"github.com/temporalio/ui-server/v2/server/api"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/route"
	uiassets "github.com/temporalio/ui-server/v2/ui"
	"go.temporal.io/api/workflowservice/v1"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/internal/localhost"
)

// webUI serves the Temporal UI behind [uiAuth]. It mounts the UI's handlers on its own
// HTTP server, because the UI's standard server always opens a port, and that port
// would bypass authentication.
type webUI struct {
	listener   net.Listener
	base       string // the secret path prefix under which the UI is served
	stopServer func()
	frontend   *grpc.ClientConn
}

func listenUI(previousURL string) (*webUI, error) {
	var previousPort int
	if previous, err := url.Parse(previousURL); err == nil {
		previousPort = portOf(previous.Host)
	}
	listener, err := listen(previousPort, defaultUIPort)
	if err != nil {
		return nil, err
	}
	return &webUI{listener: listener, base: "/" + strings.ToLower(rand.Text()[:16])}, nil
}

func (u *webUI) url() string { return "http://" + u.listener.Addr().String() + u.base + "/" }

func (u *webUI) serve(state localhost.State, claim *localhost.Claim, mounted *mounted, log *zap.Logger) (err error) {
	u.frontend, err = grpc.NewClient(state.TemporalAddress,
		grpc.WithTransportCredentials(credentials.NewTLS(claim.Credential.ClientTLS())),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64<<20)))
	if err != nil {
		return err
	}
	pages, err := uiHandler(u.frontend, u.base)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: mounted.before(newUIAuth(state, u.base, claim.Gate, pages), claim.Gate), ConnContext: withConnection}
	u.stopServer = httpserver.Start(server, u.listener, 0, log.Named("ui"))
	return nil
}

func (u *webUI) stop() error {
	if u.stopServer != nil {
		u.stopServer()
	}
	_ = u.listener.Close() // It is still open if serve was never called.
	if u.frontend != nil {
		return u.frontend.Close()
	}
	return nil
}

// uiHandler serves the UI's pages and API under base. It turns off the UI's news feed,
// so that the UI contacts no other site.
func uiHandler(frontend *grpc.ClientConn, base string) (http.Handler, error) {
	cfg, err := uiconfig.NewConfigProviderWithRefresh(&uiconfig.Config{DefaultNamespace: localhost.Namespace, DisableNewsFetch: true})
	if err != nil {
		return nil, err
	}
	assets, err := uiassets.Assets()
	if err != nil {
		return nil, err
	}
	if assets, err = fs.Sub(assets, "local"); err != nil {
		return nil, err
	}
	index, err := indexPage(assets, base)
	if err != nil {
		return nil, err
	}

	e := echo.New()
	if err := route.SetUIRoutes(e, "", assets, cfg); err != nil {
		return nil, err
	}
	e.GET("/*", func(c echo.Context) error { return c.HTML(http.StatusOK, index) })
	route.SetRenderRoute(e, "/")
	v1 := e.Group("/api/v1")
	v1.GET("/settings", api.GetSettings(cfg))
	v1.GET("/ui-extensions", api.GetUIExtensions(cfg, nil))
	v1.GET(api.WorkflowRawHistoryUrl, api.WorkflowRawHistoryHandler(workflowservice.NewWorkflowServiceClient(frontend)))
	v1.Any("/*", api.TemporalAPIHandler(cfg, nil, frontend))
	return http.StripPrefix(base, e), nil
}

// indexPage returns the UI's index.html, rewritten to work under base. The rewrite
// changes the page's inline script, which the content security policy allows by its
// hash, so the hash is updated too. The UI's own option for a base path is not used,
// because it removes the policy.
func indexPage(assets fs.FS, base string) (string, error) {
	data, err := fs.ReadFile(assets, "index.html")
	if err != nil {
		return "", err
	}
	page := string(data)
	moved := strings.NewReplacer(`base: ""`, `base: "`+base+`"`, `"/_app/`, `"`+base+`/_app/`).Replace(page)
	if !strings.Contains(page, scriptHash(page)) {
		return "", errors.New("the page's content security policy does not name its script")
	}
	return strings.Replace(moved, scriptHash(page), scriptHash(moved), 1), nil
}

// scriptHash returns the hash of a page's last inline script.
func scriptHash(page string) string {
	const open = "<script>"
	script, _, _ := strings.Cut(page[strings.LastIndex(page, open)+len(open):], "</script>")
	sum := sha256.Sum256([]byte(script))
	return base64.StdEncoding.EncodeToString(sum[:])
}
