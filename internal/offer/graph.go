package offer

import (
	"cmp"
	"encoding/json"

	"github.com/belay/belay/graph"
)

// graph reads a caller's graph, and checks that it is on offer.
func (o Offer) graph(source json.RawMessage) (*graph.Graph, error) {
	if !o.Unrestricted && (!o.AllowGraphs || o.Template.Graph != nil) {
		return nil, forbidden("this server lets no request set graph: leave it out")
	}
	g, err := graph.Parse("graph", source)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	if o.Unrestricted {
		return &g, nil
	}
	return &g, o.checkHarnesses(g)
}

// checkHarnesses refuses a graph that could start an agent with a harness that is not on offer.
func (o Offer) checkHarnesses(g graph.Graph) (err error) {
	for _, node := range g.Nodes {
		if node.Agent != nil {
			err = cmp.Or(err, offered("harness", node.Agent.Harness, o.Harnesses))
		}
		if node.Plan != nil {
			for _, entry := range node.Plan.Catalog {
				err = cmp.Or(err, o.checkHarnesses(graph.Graph{Nodes: []graph.Node{{Agent: entry.Agent}}}))
			}
		}
		body, _ := node.Body()
		err = cmp.Or(err, o.checkHarnesses(body))
	}
	return err
}
