package chaos

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"
)

// workTables matches the tables that runs and watches use. It leaves out a worker's
// housekeeping, where a fault would test little.
const workTables = `(trees|runs|events|entries|compactions|records|calls|requests|inputs|effects|artifacts|documents|allowances|tickets|daily_usage|quota_holds|scheduled_runs|watch\w+)\b`

var (
	commits       = regexp.MustCompile(`(?i)^\s*commit`)
	isWork        = regexp.MustCompile(`(?i)\b(from|into|update) ` + workTables)
	writesWork    = regexp.MustCompile(`(?i)\b(into|update) ` + workTables)
	writesJournal = regexp.MustCompile(`(?i)\binsert into effects\b`)
)

// proxyStore returns a URL that reaches each PostgreSQL server through a proxy, which can cut the
// connection just before or after a commit. The URL is for one worker, or for the
// client if worker is nil.
func (t *trial) proxyStore(database string, worker *process) string {
	primary, standby := t.postgres.Primary.Address(), t.postgres.Standby.Address()
	return strings.NewReplacer(primary, t.startProxy(primary, worker), standby, t.startProxy(standby, worker)).Replace(database)
}

// startProxy returns the address of a new proxy to the server at an address.
func (t *trial) startProxy(address string, worker *process) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })

	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			s := &session{reach: func(moments ...Moment) Kind { return t.injector.reach(worker, moments...) }, statements: map[string]string{}}
			go func() {
				defer client.Close()
				if t.storeLinks.add(client) {
					defer t.storeLinks.remove(client)
					s.serve(client, address)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

// links holds the open connections of all the proxies. The zero value is ready.
type links struct {
	mu   sync.Mutex
	open []net.Conn
	away bool
}

// add reports false while the store is away.
func (l *links) add(conn net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.away {
		l.open = append(l.open, conn)
	}
	return !l.away
}

func (l *links) remove(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = slices.DeleteFunc(l.open, func(other net.Conn) bool { return other == conn })
}

// cutAll closes every connection, and refuses new ones until restore is called.
func (l *links) cutAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.away = true
	for _, conn := range l.open {
		_ = conn.Close()
	}
}

func (l *links) restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.away = false
}

// session follows one connection through PostgreSQL's protocol.
type session struct {
	reach func(...Moment) Kind
	// statements holds the prepared statements, by name.
	statements map[string]string
	// work and journal say whether the open transaction has written to workTables and to
	// the effect journal.
	work, journal atomic.Bool
}

func (s *session) serve(client net.Conn, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()

	// The first message has a length and no type.
	var length [4]byte
	if _, err := io.ReadFull(io.TeeReader(client, server), length[:]); err != nil {
		return
	}
	if _, err := io.CopyN(server, client, int64(binary.BigEndian.Uint32(length[:]))-4); err != nil {
		return
	}
	go relay(client, server, s.fromServer)
	relay(server, client, s.fromClient)
}

// relay copies messages until pass refuses one, and then closes both sides.
func relay(to, from net.Conn, pass func(kind byte, body []byte) bool) {
	defer to.Close()
	defer from.Close()
	in, out := bufio.NewReader(from), bufio.NewWriter(to)
	for {
		header, err := in.Peek(5)
		if err != nil {
			return
		}
		message := make([]byte, 1+binary.BigEndian.Uint32(header[1:]))
		if _, err := io.ReadFull(in, message); err != nil || !pass(message[0], message[5:]) {
			return
		}
		if _, err := out.Write(message); err != nil || in.Buffered() == 0 && out.Flush() != nil {
			return
		}
	}
}

func (s *session) fromClient(kind byte, body []byte) bool {
	var sql string
	switch fields := strings.SplitN(string(body), "\x00", 3); kind {
	case 'P': // Parse: a name and a statement
		s.statements[fields[0]] = fields[1]
	case 'B': // Bind: a portal and a statement's name
		sql = s.statements[fields[1]]
	case 'Q': // Query
		sql = fields[0]
	}
	switch {
	case commits.MatchString(sql):
		return !s.cut(BeforeCommit, BeforeJournalCommit)
	case isWork.MatchString(sql) && s.reach(AtQuery) == CutStore:
		return false
	case writesWork.MatchString(sql):
		s.work.Store(true)
		s.journal.CompareAndSwap(false, writesJournal.MatchString(sql))
		s.reach(MidTransaction)
	}
	return true
}

func (s *session) fromServer(kind byte, body []byte) bool {
	switch {
	case kind == 'C' && string(body) == "COMMIT\x00": // CommandComplete
		return !s.cut(AfterCommit, AfterJournalCommit)
	case kind == 'Z' && body[0] == 'I': // ReadyForQuery, with no transaction open
		s.work.Store(false)
		s.journal.Store(false)
	}
	return true
}

func (s *session) cut(ofWork, ofJournal Moment) bool {
	if s.journal.Load() {
		return s.reach(ofWork, ofJournal) == CutStore
	}
	return s.work.Load() && s.reach(ofWork) == CutStore
}
