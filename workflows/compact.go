package workflows

import (
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// compactDriver summarises the conversation of the run's session, and gives no answer.
var compactDriver = Driver{Name: drivername.Compact, Drive: func(run *Run) (Text, error) {
	_, err := run.callModel("", wire.ModelCall{Purpose: model.ForSummary})
	return Text{}, err
}}
