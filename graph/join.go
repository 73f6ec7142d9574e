package graph

import (
	"fmt"
	"strconv"
	"strings"
)

// Join is how many of a node's predecessors must succeed before it starts.
type Join int

// All waits for every predecessor, and Any for the first to complete. A larger
// Join waits for that many. Settled waits until every predecessor has ended in any
// way, and takes those that completed.
const (
	All     Join = 0
	Any     Join = 1
	Settled Join = -1
)

// MarshalText implements [encoding.TextMarshaler].
func (j Join) MarshalText() ([]byte, error) { return []byte(j.String()), nil }

func (j Join) String() string {
	switch j {
	case All:
		return "all"
	case Any:
		return "any"
	case Settled:
		return "settled"
	}
	return strconv.Itoa(int(j))
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (j *Join) UnmarshalText(text []byte) error {
	switch n, err := strconv.Atoi(string(text)); {
	case strings.EqualFold(string(text), "all"):
		*j = All
	case strings.EqualFold(string(text), "any"):
		*j = Any
	case strings.EqualFold(string(text), "settled"):
		*j = Settled
	case err != nil || n < 1:
		return fmt.Errorf("%.40q is not a join: use all, any, settled or a number from 1", text)
	default:
		*j = Join(n)
	}
	return nil
}
