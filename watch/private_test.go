package watch_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/watch/gmail"
)

func TestInPrivateModeErrorsReachTheOwnerAndNotHistory(t *testing.T) {
	in := newInbox(t, belay.WorkerOptions{Private: true})
	wrong := in.definition
	wrong.Source = gmail.Source{Mailbox: "USERTEXT@example.com", TokenFile: "token.json"}
	_, err := in.AddWatch(in.Ctx, wrong)
	assert.ErrorIs(t, err, belay.ErrInvalid)
	assert.ErrorContains(t, err, "not of USERTEXT@example.com")

	w := in.add()
	db, err := sql.Open("sqlite", in.Config.Database+"?_pragma=busy_timeout(60000)")
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(`CREATE TRIGGER refuse BEFORE INSERT ON watch_events BEGIN SELECT RAISE(ABORT, 'cannot take USERTEXT'); END`)
	require.NoError(t, err)
	in.mail("a")
	polled := make(chan error, 1)
	go func() {
		_, err := w.Poll(in.Ctx)
		polled <- err
	}()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		status, err := w.Status(in.Ctx)
		require.NoError(t, err)
		require.Len(t, status.Problems, 1)
		assert.Contains(t, status.Problems[0].Message, "cannot take USERTEXT")
	}, time.Minute, 20*time.Millisecond)

	_, err = db.Exec(`DROP TRIGGER refuse`)
	require.NoError(t, err)
	require.NoError(t, <-polled)
	assert.Equal(t, []string{"a"}, in.hook.Subjects())
	histories := in.histories("belay.ChangeWatch", "belay.WakeWatch")
	assert.Contains(t, histories, "withheld in private mode")
	assert.NotContains(t, histories, "USERTEXT")
}
