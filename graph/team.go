package graph

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/graphs/drivername"
)

const (
	maxMembers    = 16
	defaultRounds = 3
	maxRounds     = 16
)

// Team is a group of agents that work on one task, under a leader model. Each
// member is a subagent that shares the run's identity, policies and budget, and is
// cancelled when the run is.
type Team struct {
	Mode    TeamMode `json:"mode"`
	Members []Member `json:"members"`
	// Leader is the model role that picks members, gives them tasks and combines their
	// answers. The default is the main role.
	Leader string `json:"leader,omitempty"`
	// MaxRounds limits the rounds of work in the [Coordinate] and [Collaborate] modes.
	// The default is 3.
	MaxRounds int `json:"max_rounds,omitempty"`
}

// TeamMode says how a team divides its work.
type TeamMode string

// The modes of a team.
const (
	Route       TeamMode = "route"       // the leader picks one member, whose answer is the run's
	Coordinate  TeamMode = "coordinate"  // the leader delegates until it can answer
	Broadcast   TeamMode = "broadcast"   // every member answers, and the leader combines the answers
	Collaborate TeamMode = "collaborate" // like Broadcast, but in rounds that each see the previous one
)

// Member is one agent of a team.
type Member struct {
	// Name follows the same rules as [Node.ID].
	Name string `json:"name"`
	// Description tells the leader what the member is for.
	Description string `json:"description,omitempty"`
	// Harness, Instructions and Grants mean the same as in [Agent].
	Harness      string         `json:"harness,omitempty"`
	Instructions string         `json:"instructions,omitempty"`
	Grants       harness.Grants `json:"grants,omitzero"`
}

// Rounds returns the maximum number of rounds in which the members work.
func (t Team) Rounds() int {
	if t.Mode == Route || t.Mode == Broadcast {
		return 1
	}
	return cmp.Or(t.MaxRounds, defaultRounds)
}

// Check returns an error if the team's mode, members or limits are invalid.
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
	return checkRange(t.MaxRounds, maxRounds, "max_rounds")
}

// Driver returns a harness driver that gives each run's task to this team.
func (t Team) Driver() (harness.Driver, error) { return driver(drivername.Team, t, t.Check()) }

// Driver returns a harness driver that writes a plan for each run's task, and then
// runs that plan.
func (p Planner) Driver() (harness.Driver, error) {
	return driver(drivername.Plan, p, withReason(ReasonInvalid, p.check()))
}

// Driver returns a harness driver that runs this graph. The graph finds the run's
// task in its state, under the key "task".
func (g Graph) Driver() (harness.Driver, error) { return driver(drivername.Graph, g, g.Check()) }

func driver(name string, options any, invalid error) (harness.Driver, error) {
	if invalid != nil {
		return harness.Driver{}, invalid
	}
	encoded, err := json.Marshal(options)
	return harness.Driver{Name: name, Options: encoded}, err
}
