package offer

import (
	"cmp"
	"encoding/json"

	"github.com/belay/belay/graph"
)

// graph reads a caller's graph, and checks that it is on offer. An input that is a JSON object is
// laid over the graph's state, as it is for a harness that is a graph.
func (o Offer) graph(source json.RawMessage, input Input) (*graph.Graph, error) {
	if !o.Unrestricted && (!o.AllowGraphs || o.Template.Graph != nil) {
		return nil, forbidden("this server lets no request set graph: leave it out")
	}
	g, err := graph.Parse("graph", source)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	var object graph.State
	if json.Unmarshal([]byte(input), &object) == nil {
		g.State = g.State.With(object)
	}
	if o.Unrestricted {
		return &g, nil
	}
	return &g, o.checkAgents(g)
}

// checkAgents refuses a graph that could start an agent with a harness or a model that is not on offer.
func (o Offer) checkAgents(g graph.Graph) (err error) {
	g.Any(func(node graph.Node) bool {
		for _, agent := range node.Agents() {
			if agent.HarnessFile != nil {
				err = forbidden("this server lets no request set harness_file: leave it out")
			}
			err = cmp.Or(err, offered("harness", agent.Harness, o.Harnesses), offered("model", agent.Model, o.Models))
		}
		return err != nil
	})
	return err
}
