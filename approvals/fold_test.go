package approvals_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/approvals"
)

func TestANameThatAFileSystemTakesForAnotherPassesNoGuard(t *testing.T) {
	assert.True(t, approvals.IsSecretPath(".ſſh/id_rsa"))
	for pattern, name := range map[string]string{"config/*": "conﬁg/a", "caf?/*": "CAFE\u0301/a"} {
		rules := approvals.Rules{{Path: pattern, Action: approvals.Deny}}
		assert.Equal(t, approvals.Deny, approvals.Decide(t.Context(), approvals.Call{Tool: "read_file", Reach: approvals.Reach{Paths: []string{name}}}, rules).Action, name)
	}
}
