package belayhttp

import (
	_ "embed"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/runview"
	"github.com/belay/belay/internal/trace"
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

func showTrace(c *call, run *belay.Run) error {
	root, err := trace.Read(c.ctx, c.runs, run.ID())
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, root)
}

type graphBody struct {
	Graph   json.RawMessage      `json:"graph"`
	Nodes   []harness.NodeReport `json:"nodes"`
	Mermaid string               `json:"mermaid"`
}

func showGraph(c *call, run *belay.Run) error {
	g, err := run.Graph(c.ctx)
	if err != nil {
		return err
	}
	past, err := runview.Read(c.ctx, c.runs, run, 0)
	if err != nil {
		return err
	}
	body := graphBody{Nodes: past.View.NodesOf(g)}
	if body.Graph, err = json.Marshal(g); err != nil {
		return err
	}
	if body.Mermaid, err = run.Draw(c.ctx); err != nil {
		return err
	}
	return c.respond(http.StatusOK, body)
}

type decisionsBody struct {
	Decisions []belay.DecisionRecord `json:"decisions"`
}

func decisions(c *call, run *belay.Run) error {
	records, err := run.Decisions(c.ctx)
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, decisionsBody{records})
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
