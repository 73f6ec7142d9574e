package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/runview"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/plainjson"
	"github.com/belay/belay/internal/trace"
)

// graphOf returns a run's graph. For a child that runs a node with a body, that is the body.
func (c *call) graphOf(id string) (graph.Graph, error) {
	run, err := c.runs.Run(c.ctx, id)
	if err != nil {
		return graph.Graph{}, err
	}
	g, err := run.Graph(c.ctx)
	cut := strings.LastIndex(id, "/")
	if !errors.Is(err, belay.ErrNotFound) || cut < 0 {
		return g, err
	}
	parent, parentErr := c.graphOf(id[:cut])
	name := runid.WithoutTries(id[cut+1:])
	if strings.Trim(name, "0123456789") == "" { // One pass of a repeat, or one item of a for_each.
		return parent, parentErr
	}
	for _, node := range parent.Nodes {
		if body, hasBody := node.Body(); node.ID == name && hasBody {
			return body, nil
		}
	}
	return g, err
}

// These are the sizes of a drawing, in pixels.
const (
	nodeWidth, nodeHeight = 164, 50
	columnGap, rowGap     = 16, 40
	// maxLabelBytes is as much of a node's ID as fits in its box.
	maxLabelBytes = 18
)

// drawing is a graph laid out from top to bottom. Each node is one row below the lowest that it waits for.
type drawing struct {
	Width, Height int
	Nodes         []drawnNode
	// Edges holds SVG paths.
	Edges []string
}

type drawnNode struct {
	harness.NodeReport
	Label string
	X, Y  int
}

func waitsFor(node graph.Node) []string { return slices.Concat(node.DependsOn, node.InputsFrom) }

// draw lays out a graph that has no cycle. reports has one report for each node, in the same order.
func draw(g graph.Graph, reports []harness.NodeReport) (d drawing) {
	index := map[string]int{}
	for i, node := range g.Nodes {
		index[node.ID] = i
	}
	rowOf := map[int]int{}
	var findRow func(int) int
	findRow = func(i int) int {
		if _, known := rowOf[i]; !known {
			rowOf[i] = 0
			for _, id := range waitsFor(g.Nodes[i]) {
				rowOf[i] = max(rowOf[i], findRow(index[id])+1)
			}
		}
		return rowOf[i]
	}
	rows, widest := map[int][]int{}, 0
	for i := range g.Nodes {
		row := findRow(i)
		rows[row] = append(rows[row], i)
		widest = max(widest, len(rows[row]))
	}

	const columnStep, rowStep = nodeWidth + columnGap, nodeHeight + rowGap
	d = drawing{Width: widest * columnStep, Height: len(rows) * rowStep, Nodes: make([]drawnNode, len(g.Nodes))}
	for row, members := range rows {
		for column, i := range members {
			x := (widest-len(members))*columnStep/2 + column*columnStep + columnGap/2
			d.Nodes[i] = drawnNode{reports[i], clip.Line(reports[i].ID, maxLabelBytes), x, row*rowStep + rowGap/2}
		}
	}
	for i, node := range g.Nodes {
		for _, id := range waitsFor(node) {
			from, to := d.Nodes[index[id]], d.Nodes[i]
			d.Edges = append(d.Edges, fmt.Sprintf("M%d %d c0 %d %d %d %d %d", from.X+nodeWidth/2, from.Y+nodeHeight,
				rowGap/2, to.X-from.X, to.Y-from.Y-nodeHeight-rowGap/2, to.X-from.X, to.Y-from.Y-nodeHeight))
		}
	}
	return d
}

type graphView struct {
	runHead
	Drawing drawing
	// Selected is the node that is open, or nil.
	Selected *openNode
}

// openNode is all that is known of one node.
type openNode struct {
	harness.NodeReport
	Definition json.RawMessage
	// Run is the ID of the child that runs the node, if there is one.
	Run  string
	Rows []trace.Row
}

func graphPage(c *call, run *belay.Run) error {
	g, err := c.graphOf(run.ID())
	if err != nil {
		return err
	}
	past, err := runview.Read(c.ctx, c.runs, run, 0)
	if err != nil {
		return err
	}
	reports := past.View.NodesOf(g)
	view := graphView{runHead: c.head(past.Info, "graph"), Drawing: draw(g, reports)}
	if at := slices.IndexFunc(g.Nodes, func(node graph.Node) bool { return node.ID == c.r.FormValue("node") }); at >= 0 {
		if view.Selected, err = c.openNode(run, g.Nodes[at], reports[at]); err != nil {
			return err
		}
	}
	return c.renderRun("graph", view.runHead, view)
}

func (c *call) openNode(run *belay.Run, node graph.Node, report harness.NodeReport) (_ *openNode, err error) {
	open := &openNode{NodeReport: report}
	if open.Definition, err = plainjson.Marshal(node); err != nil {
		return nil, err
	}
	if child, err := c.runs.Run(c.ctx, run.ID()+"/"+runid.TryName(node.ID, report.Retries)); err == nil {
		open.Run = child.ID()
	}
	root, err := trace.Read(c.ctx, c.runs, run.ID())
	if err != nil {
		return nil, err
	}
	open.Rows = trace.NodeRows(root, node.ID)
	open.Rows = open.Rows[:min(len(open.Rows), stepsPerPage)]
	return open, nil
}
