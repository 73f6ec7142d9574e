package belay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/timezone"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// createScheduledRun is the activity that stores the run for one of a schedule's times. The time
// is in the run's ID, so it has one run however often Temporal starts its workflow.
func (w *Worker) createScheduledRun(ctx context.Context, occurrence wire.Occurrence) (wire.Created, error) {
	row, err := w.client.store.Schedule(ctx, occurrence.Schedule.Tenant, occurrence.Schedule.ID)
	if errors.Is(err, store.ErrNotFound) {
		return wire.Created{}, invalid("the schedule has been deleted")
	} else if err != nil {
		return wire.Created{}, err
	}
	zone, err := timezone.Load(row.TimeZone)
	if err != nil {
		return wire.Created{}, err
	}
	at := occurrence.At.Truncate(time.Second).In(zone)
	id := row.ID + "-" + at.UTC().Format("20060102-150405")
	n := store.NewRun{
		Key: runid.NewKey(row.Owner.Tenant, id), Identity: row.Owner, Spec: row.Spec, Graph: row.Graph,
		Occurrence: &store.Occurrence{ScheduleID: row.ID, At: at},
	}
	if n.Identity.Session == "" {
		n.Identity.Session = id
	}
	n.Spec.Sources = append(n.Spec.Sources, harness.Entry{
		Origin: "the schedule " + row.ID,
		Text:   fmt.Sprintf("A schedule started this run. Its scheduled time is %s (%s, %s).", at.Format(time.RFC3339), at.Weekday(), row.TimeZone),
	})
	if n.Graph != nil {
		n.Graph.State = n.Graph.State.With(graph.State{"scheduled_time": json.RawMessage(strconv.Quote(at.Format(time.RFC3339)))})
	}

	c := w.client.As(row.Owner.Tenant, row.Owner.User)
	created, err := c.createForWorkflow(ctx, n)
	if err != nil || created.Begun {
		return created, err
	}
	environment, err := c.environments.Get(occurrence.Schedule.TemporalID())
	if err != nil {
		return created, err
	}
	return created, c.environments.Put(string(created.Key), environment)
}
