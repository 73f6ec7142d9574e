package graph

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/fielderr"
	"github.com/belay/belay/internal/wire"
)

const (
	maxMembers    = 16
	defaultRounds = 3
	maxRounds     = 16
)

// Team is agents that work on one task. Each is a subagent, and shares the run's
// identity, policies, budget and cancellation.
type Team struct {
	Mode    TeamMode `json:"mode"`
	Members []Member `json:"members"`
	// Leader is the model role that routes, delegates and writes the synthesis.
	// The default is the main one.
	Leader string `json:"leader,omitempty"`
	// MaxRounds is for [Coordinate] and [Collaborate]. The default is 3.
	MaxRounds int `json:"max_rounds,omitempty"`
}

// TeamMode is how a team works.
type TeamMode string

// The modes of a team.
const (
	Route       TeamMode = "route"       // the leader picks one member, whose answer stands
	Coordinate  TeamMode = "coordinate"  // the leader delegates until it can answer
	Broadcast   TeamMode = "broadcast"   // all answer, and the leader writes a synthesis
	Collaborate TeamMode = "collaborate" // the same over rounds, each seeing the one before
)

// Member is an agent of a team.
type Member struct {
	// Name has the form of a node's ID.
	Name string `json:"name"`
	// Description tells the leader what the member is for.
	Description string `json:"description,omitempty"`
	// Harness, Instructions and Grants are as for an [Agent].
	Harness      string         `json:"harness,omitempty"`
	Instructions string         `json:"instructions,omitempty"`
	Grants       harness.Grants `json:"grants,omitzero"`
}

// Rounds returns how many rounds of members' work there may be.
func (t Team) Rounds() int {
	if t.Mode == Route || t.Mode == Broadcast {
		return 1
	}
	return cmp.Or(t.MaxRounds, defaultRounds)
}

// Check refuses a team that could not work.
func (t Team) Check() error {
	switch {
	case t.Mode != Route && t.Mode != Coordinate && t.Mode != Broadcast && t.Mode != Collaborate:
		return fielderr.At(fmt.Errorf("unknown mode %.40q: use route, coordinate, broadcast or collaborate", t.Mode), "mode")
	case len(t.Members) == 0 || len(t.Members) > maxMembers:
		return fielderr.At(fmt.Errorf("a team has 1 to %d members", maxMembers), "members")
	}
	taken := map[string]bool{}
	for i, member := range t.Members {
		name := strings.ToLower(member.Name)
		if !nodeID.MatchString(name) || taken[name] {
			return fielderr.At(errors.New("each member needs a name of its own: a letter, and then letters, digits, dashes and underscores"), "members", i, "name")
		}
		taken[name] = true
	}
	return within(t.MaxRounds, maxRounds, "max_rounds")
}

// Driver returns the driver of a harness whose runs are this team's.
func (t Team) Driver() (harness.Driver, error) { return driver(wire.TeamDriver, t, t.Check()) }

// Driver returns the driver of a harness that plans each task and runs the plan.
func (p Planner) Driver() (harness.Driver, error) {
	return driver(wire.PlanDriver, p, because(ReasonInvalid, p.check()))
}

// Driver returns the driver of a harness whose runs are this graph's. A run's
// task is in the state as "task".
func (g Graph) Driver() (harness.Driver, error) { return driver(wire.GraphDriver, g, g.Check()) }

func driver(name string, options any, invalid error) (harness.Driver, error) {
	if invalid != nil {
		return harness.Driver{}, invalid
	}
	encoded, err := json.Marshal(options)
	return harness.Driver{Name: name, Options: encoded}, err
}
