package webhook_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/mailtest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/webhook"
)

const subject = "<!channel> <https://example.org|pay> & <b>now</b>"

var delivery = watch.Delivery{Digest: watch.Digest{ID: "d1", Watch: "inbox", Events: []watch.Event{{ID: "m1", From: "Ada <ada@example.org>", Subject: subject}}}}

func TestTextCannotMentionOrLinkInSlack(t *testing.T) {
	hook := mailtest.NewHook(t)
	t.Setenv("HOOK", hook.URL)
	env, answered := watch.Env{Access: watch.Access{Variables: []string{"HOOK"}}}, delivery
	answered.Answer = "<!here>\nPay."
	require.NoError(t, webhook.Destination{URLEnv: "HOOK"}.Send(t.Context(), env, delivery))
	require.NoError(t, webhook.Destination{URLEnv: "HOOK"}.Send(t.Context(), env, answered))
	assert.Equal(t, []webhook.Payload{
		{DigestID: "d1", Events: delivery.Events,
			Text: "inbox: 1 new message\n• Ada &lt;ada@example.org&gt;: &lt;!channel&gt; &lt;https://example.org|pay&gt; &amp; &lt;b&gt;now&lt;/b&gt;"},
		{DigestID: "d1", Events: delivery.Events, Text: "&lt;!here&gt;\nPay."},
	}, hook.Payloads())
}

func TestOnlyARefusalCountsAsNotSent(t *testing.T) {
	hook := mailtest.NewHook(t)
	destination := webhook.Destination{URL: hook.URL}
	for code, notSent := range map[int]bool{301: true, 307: true, 400: true, 404: true, 429: true, 503: true, 302: false, 500: false, 504: false, mailtest.LoseReply: false} {
		// A request that succeeds first would leave a connection to be reused.
		require.NoError(t, destination.Send(t.Context(), watch.Env{}, delivery))
		hook.Script(code)
		err := destination.Send(t.Context(), watch.Env{}, delivery)
		require.Error(t, err, code)
		assert.Equal(t, notSent, errors.Is(err, harness.ErrNotApplied), code)
		assert.NotContains(t, err.Error()+destination.String(), mailtest.HookSecret)
		if busy, ok := errors.AsType[*watch.BusyError](err); assert.Equal(t, code == 429 || code == 503, ok) && ok {
			assert.Equal(t, 2*time.Minute, busy.RetryAfter)
		}
	}

	err := webhook.Destination{URL: fmt.Sprintf("http://127.0.0.1:%d/%s", testenv.FreePort(t), mailtest.HookSecret)}.Send(t.Context(), watch.Env{}, delivery)
	require.ErrorIs(t, err, harness.ErrNotApplied)
	assert.NotContains(t, err.Error(), mailtest.HookSecret)
}
