package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

// The server may fail over, and a pooler such as PgBouncer may stand before it.
//
// A pooler gives each transaction any of its connections. So nothing here outlives a transaction on
// the server: there are no session settings, no session locks and no LISTEN. The exception is the
// driver's prepared statements, which [PoolerSetting] turns off.
//
// A failover leaves connections to a server that has vanished, or that no longer accepts writes.
// The first kind times out, and the second is dropped by [demotions]. A new connection goes only
// to a server that accepts writes.

// PoolerSetting is the parameter that a URL needs behind a pooler that cannot track prepared statements.
const PoolerSetting = "default_query_exec_mode=cache_describe"

const (
	connectTimeout = 10 * time.Second
	// connectionLifetime makes the pool follow a change of the server's address.
	connectionLifetime = 5 * time.Minute
	// silenceTimeout is how long the server's machine may leave packets unanswered. It does not
	// limit how long a query may take.
	silenceTimeout = 20 * time.Second

	migrationLockTimeout, migrationLockPoll = 5 * time.Minute, 200 * time.Millisecond

	// limitIdleTransaction keeps a worker that freezes in a transaction from holding its locks for ever.
	limitIdleTransaction = `SET LOCAL idle_in_transaction_session_timeout = '30s'`
)

// These are PostgreSQL's codes for errors.
const (
	readOnlyTransaction = "25006"
	unknownStatement    = "26000"
	duplicateStatement  = "42P05"
)

var (
	// ErrReadOnly means that the database answers, but accepts no writes.
	ErrReadOnly = errors.New("PostgreSQL accepts no writes: it is a standby, or has been made read-only")
	// ErrCommitsHang means that the database answers, but has not committed a change in the time allowed.
	ErrCommitsHang = errors.New("PostgreSQL answers but does not commit, as when its synchronous standby is missing")
)

// IsPostgres reports whether [Open] takes location for a PostgreSQL URL.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

func openPostgres(ctx context.Context, location string) (*Store, error) {
	config, err := pgx.ParseConfig(location)
	if err != nil {
		// The parser's own message may quote the password.
		return nil, errors.New("the PostgreSQL URL is malformed: write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	if !strings.Contains(location, "target_session_attrs=") && os.Getenv("PGTARGETSESSIONATTRS") == "" {
		config.ValidateConnect = requireWritable
	}
	config.DialFunc = newDialer(config.ConnectTimeout).DialContext

	demotions, keepsConnection := new(demotions), config.OnPgError
	config.OnPgError = func(conn *pgconn.PgConn, failure *pgconn.PgError) bool {
		if failure.Code == readOnlyTransaction {
			demotions.record()
		}
		return keepsConnection(conn, failure)
	}
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(demotions.stamp), stdlib.OptionResetSession(demotions.dropIfOlder))
	db.SetConnMaxLifetime(connectionLifetime)

	s, err := migrated(ctx, db, goose.DialectPostgres, lockMigrations)
	if err != nil {
		return nil, connectionError(err)
	}
	s.preparesStatements = config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement
	return s, nil
}

func newDialer(timeout time.Duration) *net.Dialer {
	const probes = 3
	pause := silenceTimeout / (1 + probes)
	return &net.Dialer{
		Timeout: timeout, Control: limitRetransmission,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: pause, Interval: pause, Count: probes},
	}
}

// requireWritable makes the driver pass over a server that accepts no writes, and try the URL's next.
func requireWritable(ctx context.Context, conn *pgconn.PgConn) error {
	results, err := conn.Exec(ctx, `SHOW transaction_read_only`).ReadAll()
	if err == nil && string(results[0].Rows[0][0]) == "on" {
		return ErrReadOnly
	}
	return err
}

// demotions counts the times that a server has turned out to accept no writes. Each time, every
// connection that is already open is dropped before its next use. Dropping only the one that failed
// would leave the others to read data that no longer changes.
type demotions struct{ count atomic.Int64 }

const demotionsKey = "belay.demotions"

func (d *demotions) record() { d.count.Add(1) }

func (d *demotions) stamp(_ context.Context, conn *pgx.Conn) error {
	conn.PgConn().CustomData()[demotionsKey] = d.count.Load()
	return nil
}

func (d *demotions) dropIfOlder(_ context.Context, conn *pgx.Conn) error {
	if conn.PgConn().CustomData()[demotionsKey] != d.count.Load() {
		return driver.ErrBadConn
	}
	return nil
}

// lockMigrations waits until no other process is migrating the database. The lock belongs to a
// transaction that does nothing else, so it is released however this process ends. Earlier releases
// take the same lock for their session.
func lockMigrations(ctx context.Context, db *sql.DB) (unlock func(), _ error) {
	for deadline := time.Now().Add(migrationLockTimeout); time.Now().Before(deadline); {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return nil, err
		}
		unlock := func() { _ = tx.Rollback() } // It fails only if the connection, and so the lock, is gone.
		// Processes that blocked here could take all of a pooler's connections from the one that migrates.
		var locked bool
		err = tx.QueryRowContext(ctx, `SELECT pg_try_advisory_xact_lock($1)`, lock.DefaultLockID).Scan(&locked)
		if locked {
			return unlock, nil
		}
		unlock()
		if err != nil {
			return nil, err
		}
		time.Sleep(migrationLockPoll)
	}
	return nil, fmt.Errorf("another process has been migrating the database for %s", migrationLockTimeout)
}

// withPoolerAdvice adds the remedy to an error that a pooler causes.
func withPoolerAdvice(err error) error {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if ok && (failure.Code == unknownStatement || failure.Code == duplicateStatement) && !strings.Contains(err.Error(), PoolerSetting) {
		return fmt.Errorf("%w: behind a pooler such as PgBouncer, add %s to the database's URL", err, PoolerSetting)
	}
	return err
}

// checkWritable commits a change. Nothing less would show that commits hang, as they do on a primary
// that has lost its synchronous standby.
func (s *Store) checkWritable(ctx context.Context) error {
	begun := false
	err := s.Update(ctx, func(tx *Tx) error {
		begun = true
		return tx.exec(ctx, `INSERT INTO leases VALUES ('ping', '', 0) ON CONFLICT (name) DO UPDATE SET held_until = 0`)
	})
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == readOnlyTransaction {
		return ErrReadOnly
	} else if err != nil && begun && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return ErrCommitsHang
	}
	return err
}

// Server describes a PostgreSQL server, as far as that bears on Belay's guarantees.
type Server struct {
	// Fsync and SynchronousCommit are the server's settings of those names.
	Fsync, SynchronousCommit string
	// Standbys counts the standbys that are connected, and WaitsForStandby says whether a
	// commit returns only once a standby has it.
	Standbys        int
	WaitsForStandby bool
	// Pooled is set if the connections pass through a pooler.
	Pooled bool
	// PreparesStatements is set unless the URL turns prepared statements off.
	PreparesStatements bool
}

// Server describes the server of a store for which [Store.IsShared] is true.
func (s *Store) Server(ctx context.Context) (Server, error) {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return Server{}, err
	}
	defer conn.Close()
	server := Server{PreparesStatements: s.preparesStatements}
	err = conn.Raw(func(driverConn any) error {
		conn := driverConn.(*stdlib.Conn).Conn()
		// A pooler makes up the process ID with which it greets a client.
		return conn.QueryRow(ctx, `SELECT current_setting('fsync'), current_setting('synchronous_commit'),
			(SELECT COUNT(*) FROM pg_stat_replication),
			current_setting('synchronous_standby_names') <> '' AND current_setting('synchronous_commit') NOT IN ('off', 'local'),
			CAST(pg_backend_pid() AS BIGINT) <> $1`, pgx.QueryExecModeExec, int64(conn.PgConn().PID()),
		).Scan(&server.Fsync, &server.SynchronousCommit, &server.Standbys, &server.WaitsForStandby, &server.Pooled)
	})
	return server, err
}
