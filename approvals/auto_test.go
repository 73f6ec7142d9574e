package approvals

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAutoAllowsOnlyWhatCanBeUndone(t *testing.T) {
	for command, want := range map[string]Action{
		"go test ./... && rm -r build > out.txt":         Allow,
		"git add -A && git -c user.name=x commit -m fix": Allow,
		"git branch -a; git status":                      Allow,
		"find . -not -path './.git/*' -delete -name x":   Allow,
		"grep -r --exclude-dir=.git x .":                 Allow,
		"cat .env":                                       Ask,
		"git reset --hard HEAD~1":                        Ask,
		"git -C sub clean -fdx":                          Ask,
		"sh -c 'git stash drop'":                         Ask,
		"git commit --amend":                             Ask,
		"git $x":                                         Ask,
		"git commit --amen":                              Ask,
		"git branch -D old":                              Ask,
		"git restore --staged a":                         Ask,
		"git stash list; git remote -v; git tag; git reflog -3; git config user.name": Allow,
		"git checkout -b fix && git restore a; command -v git node":                   Allow,
	} {
		assert.Equal(t, want, Auto(Call{Class: Process, Reach: Reach{Command: command, Contained: true}}).Action, command)
	}
	assert.Equal(t, Decision{Action: Ask, Reason: "no sandbox"}, Auto(Call{Class: Process, Reach: Reach{Command: "make", Risk: "no sandbox"}}))
	assert.Equal(t, Ask, Auto(Call{Class: WorkspaceWrite}).Action, "a tool that does not say that it is contained")
}

func TestOverwrittenFindsOperandsAndRedirections(t *testing.T) {
	assert.ElementsMatch(t, []string{"-f", "*.db", "a", "b", "out"}, Overwritten(`rm -f *.db; sh -c 'mv a b'; cat in > out 2>> log`))
}

func TestOnlyAPersonCanLetACommandOutOfTheSandbox(t *testing.T) {
	call := Call{Class: Process, Reach: Reach{Command: "true", OutsideSandbox: true}}
	for mode, want := range map[Mode]Action{AskAlways: Ask, AllowEdits: Ask, AllowAuto: Ask, AllowAll: Ask, AllowNone: Deny, PlanOnly: Deny} {
		assert.Equal(t, want, mode.Apply(call, Decision{Action: Allow}).Action, mode)
		assert.Equal(t, Deny, mode.Apply(call, Decision{Action: Deny}).Action, mode)
	}
}

func TestAWildcardOrADenialNamesNoHost(t *testing.T) {
	rules := Rules{{Host: "*", Action: Allow}, {Host: "*.corp.example", Action: Ask}, {Host: "localhost:3000", Action: Allow}, {Host: "db", Action: Deny}}
	for host, want := range map[string]bool{"wiki.corp.example:80": true, "localhost:3000": true, "localhost:22": false, "db": false} {
		assert.Equal(t, want, rules.NamesHost(host), host)
	}
}
