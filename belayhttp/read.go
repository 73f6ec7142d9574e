package belayhttp

import (
	"cmp"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/runid"
)

const (
	defaultPage = 50
	maxPage     = 200
)

//go:embed openapi.yaml
var openAPISource []byte

var openAPI = sync.OnceValues(func() ([]byte, error) {
	document, err := yamlfile.Parse("openapi.yaml", openAPISource)
	if err != nil {
		return nil, err
	}
	return document.MarshalJSON()
})

func describe(c *call) error {
	document, err := openAPI()
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, json.RawMessage(document))
}

func show(c *call, run *belay.Run) error {
	info, err := run.Info(c.ctx)
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, info)
}

type page struct {
	Runs []belay.Summary `json:"runs"`
	Next string          `json:"next,omitempty"`
}

func list(c *call) (err error) {
	query := c.r.URL.Query()
	options := belay.ListOptions{Session: query.Get("session")}
	if options.Session != "" && !runid.Valid(options.Session) {
		return badRequest("session must be %s", runid.Rule)
	}
	if options.Open, err = strconv.ParseBool(cmp.Or(query.Get("open"), "false")); err != nil {
		return badRequest("open must be true or false")
	}
	if options.After, err = parseCursor(query.Get("cursor")); err != nil {
		return err
	}
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultPage)))
	if err != nil || limit < 1 || limit > maxPage {
		return badRequest("limit must be from 1 to %d", maxPage)
	}

	found := page{Runs: []belay.Summary{}}
	for run, err := range c.runs.List(c.ctx, options) {
		if err != nil {
			return err
		}
		if len(found.Runs) == limit {
			found.Next = cursorAfter(found.Runs[limit-1])
			break
		}
		found.Runs = append(found.Runs, run)
	}
	return c.respond(http.StatusOK, found)
}

// cursorAfter returns the cursor of the page that follows run. The cursor holds the
// position itself, so it still works if the run is removed.
func cursorAfter(run belay.Summary) string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d/%s", run.CreatedAt.UnixMicro(), run.ID))
}

func parseCursor(cursor string) (*belay.Summary, error) {
	if cursor == "" {
		return nil, nil
	}
	plain, err := base64.RawURLEncoding.DecodeString(cursor)
	created, id, _ := strings.Cut(string(plain), "/")
	micros, notNumber := strconv.ParseInt(created, 10, 64)
	if err != nil || notNumber != nil || !runid.Valid(id) {
		return nil, badRequest(`cursor must be the "next" of an earlier page`)
	}
	return &belay.Summary{ID: id, CreatedAt: time.UnixMicro(micros)}, nil
}

// artifact always sends a download, since a tool's output may be a page with scripts.
func artifact(c *call, run *belay.Run) error {
	body, err := run.Artifact(c.ctx, c.r.PathValue("artifact"))
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.w.Header().Set("Content-Disposition", "attachment")
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = c.w.Write(body) // A write fails only if the caller has disconnected.
	return nil
}
