package doctor

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/internal/store"
)

// checkPostgres returns the fleet's store, which the caller must close, or nil if it cannot be used.
func (d *doctor) checkPostgres(ctx context.Context) *store.Store {
	d.busy("Connecting to PostgreSQL")
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	var (
		s      *store.Store
		server store.Server
	)
	_, err := d.app.OpenStore(ctx) // This also checks the variable.
	if err == nil {
		s, err = store.Open(ctx, os.Getenv("BELAY_DATABASE_URL"))
	}
	if err == nil {
		if err = s.Ping(ctx); err == nil {
			server, err = s.Server(ctx)
		}
		if err != nil {
			_ = s.Close()
		}
	}
	switch {
	case errors.Is(err, store.ErrReadOnly):
		d.found("store", gradeProblem, store.ErrReadOnly.Error(),
			"point BELAY_DATABASE_URL, or the pooler, at the primary; the URL may list several servers, as in postgres://USER@ONE,TWO/DATABASE")
		return nil
	case errors.Is(err, store.ErrCommitsHang):
		d.found("store", gradeProblem, err.Error(), "bring a standby back, or clear synchronous_standby_names until you have one")
		return nil
	case err != nil && strings.Contains(err.Error(), store.PoolerSetting):
		d.found("store", gradeProblem, "prepared statements fail behind the pooler", "add "+store.PoolerSetting+" to BELAY_DATABASE_URL everywhere")
		return nil
	case err != nil:
		d.found("store", gradeProblem, err.Error(), "start PostgreSQL or correct BELAY_DATABASE_URL; without that variable, Belay uses its local host")
		return nil
	}
	d.found("store", gradeOK, "the PostgreSQL of BELAY_DATABASE_URL accepts writes, and its schema is current", "")
	d.checkServer(server)
	return s
}

func (d *doctor) checkServer(server store.Server) {
	const risk = " can lose the record of an effect, which may then be repeated"
	switch {
	case server.Fsync == "off" || server.SynchronousCommit == "off":
		d.found("commits", gradeWarning, "they are not synced to disk, so a crash"+risk, "turn on PostgreSQL's fsync and synchronous_commit")
	case server.Standbys > 0 && !server.WaitsForStandby:
		d.found("commits", gradeWarning, "they do not wait for a standby, so a failover"+risk,
			"set synchronous_standby_names and keep synchronous_commit on, unless no standby is ever promoted")
	case server.Standbys > 0:
		d.found("commits", gradeOK, "they wait for a standby, and the server has "+english.Plural(server.Standbys, "standby", "standbys"), "")
	default:
		d.found("commits", gradeOK, "they are synced to disk, and the server has no standby", "")
	}
	switch {
	case server.Pooled && server.PreparesStatements:
		d.found("pooler", gradeWarning, "connections pass through a pooler, where prepared statements may fail",
			"add "+store.PoolerSetting+" to BELAY_DATABASE_URL everywhere, unless the pooler tracks prepared statements")
	case server.Pooled:
		d.found("pooler", gradeOK, "connections pass through a pooler, and the URL suits it", "")
	}
}
