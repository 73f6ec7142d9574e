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
	"time"

	"github.com/labstack/echo/v4"
	"github.com/temporalio/ui-server/v2/server/api"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/route"
	uiassets "github.com/temporalio/ui-server/v2/ui"
	"go.temporal.io/api/workflowservice/v1"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/belay/belay/internal/host"
)

// webUI serves the Temporal UI behind a [doorman]. It mounts the UI's handlers
// itself, because the UI's own server insists on a port, which would be a way
// round the doorman.
type webUI struct {
	listener net.Listener
	base     string // the secret path that the UI lives under
	server   *http.Server
	frontend *grpc.ClientConn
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

func (u *webUI) serve(state host.State, claim *host.Claim, log *zap.Logger) (err error) {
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
	u.server = &http.Server{
		Handler:           newDoorman(state, u.base, claim.Gate, pages),
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          zap.NewStdLog(log.Named("ui")),
	}
	go func() { _ = u.server.Serve(u.listener) }() // until stop
	return nil
}

func (u *webUI) stop() error {
	_ = u.listener.Close() // in case it was never served
	if u.server != nil {
		_ = u.server.Close() // it can only say that the listener is closed
	}
	if u.frontend != nil {
		return u.frontend.Close()
	}
	return nil
}

// uiHandler serves the UI under base. The UI calls out to no other site.
func uiHandler(frontend *grpc.ClientConn, base string) (http.Handler, error) {
	cfg, err := uiconfig.NewConfigProviderWithRefresh(&uiconfig.Config{DefaultNamespace: host.Namespace, DisableNewsFetch: true})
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

// indexPage returns the UI's page, moved to base. The UI's own way of moving it
// drops the content security policy, which names the page's script by its hash;
// this keeps the policy and renews the hash.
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
