package approvals_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/approvals"
)

func shell(command string, hosts ...string) approvals.Call {
	return approvals.Call{Tool: "shell", Class: approvals.Process, Reach: approvals.Reach{Command: command, Hosts: hosts}}
}

func read(paths ...string) approvals.Call {
	return approvals.Call{Tool: "read_file", Class: approvals.ReadOnly, Reach: approvals.Reach{Paths: paths}}
}

func write(paths ...string) approvals.Call {
	return approvals.Call{Tool: "write_file", Class: approvals.WorkspaceWrite, Reach: approvals.Reach{Paths: paths}}
}

func fetch(hosts ...string) approvals.Call {
	return approvals.Call{Tool: "fetch", Class: approvals.ReadOnly, Reach: approvals.Reach{Hosts: hosts}}
}

// expect checks the action for each call under the rules.
func expect(t *testing.T, rules approvals.Rules, want approvals.Action, calls ...approvals.Call) {
	t.Helper()
	for _, call := range calls {
		got := approvals.Decide(t.Context(), call, rules)
		assert.Equal(t, want, got.Action, "%s %q %s: %s", call.Tool, call.Reach, call.Arguments, got.Reason)
	}
}

func shells(commands ...string) (calls []approvals.Call) {
	for _, command := range commands {
		calls = append(calls, shell(command))
	}
	return calls
}

var harmlessCommands = []string{
	"ls", "ls -la src", "ls *.go", "pwd && ls; echo 'a; touch m'", "cat go.mod | head -n 5", "tail -20 a.log 2>&1",
	"wc -l < main.go", "grep -n 'func main' main.go 2>/dev/null", "cd src && ls", "find . -name '*.go' -type f",
	"git status --short", "git diff main..HEAD -- a.go", "git log --oneline -5", "cat .env.example", "sort a | uniq -c",
}

var riskyCommands = map[string][]string{
	"another command": {"ls; touch m", "ls && touch m", "ls | tee m", "ls\ntouch m", "ls & touch m", "(touch m)", "if ls; then touch m; fi"},
	"a substitution":  {"ls $(touch m)", "ls `touch m`", `ls "$(touch m)"`, "ls <(touch m)", "ls ${x:-$(touch m)}", "ls $((x=1))", "ls ${x@P}"},
	"a redirection":   {"ls > m", "ls >> m", "ls 2> m", "ls >| m", "ls <> m", "ls >&m", "{ ls; } > m", "> m", "ls > $OUT", "ls < /etc/passwd"},
	"a variable":      {"PATH=. ls", "PATH=.; ls", "export PATH=.; ls", "for PATH in .; do ls; done", "ls() { ls; }; ls"},
	"another program": {"./ls", "/tmp/ls", "$X", "lsof", "l?"},
	"unclear syntax":  {"ls &>/dev/null touch m", `ls $'\' ; touch m #'`, "ls \r#; touch m", "ls # \\\ntouch m", "ls 'open", "ls <<E\nx\nE"},
}

func TestHarmlessCommandsAndReadsAreAllowed(t *testing.T) {
	expect(t, nil, approvals.Allow, shells(harmlessCommands...)...)
	expect(t, nil, approvals.Allow, read("main.go"), read(".env.example"), read("~draft"), read())
}

func TestEverythingElseAsks(t *testing.T) {
	for _, commands := range riskyCommands {
		expect(t, nil, approvals.Ask, shells(commands...)...)
	}
	expect(t, nil, approvals.Ask, shells(
		"sort -o m a", "sort -rom a", "sort --output=m a", "uniq a m", "uniq - m", "find . -delete", "find . -exec rm {} +", "find . -fprint m",
		"git diff --output=m", "git -c core.pager=x log", "git branch new", "git branch -D main", "git push", "'git status'",
		"cd sub && git status", "tail -f a", "go test ./...", "sed -i s/a/b/ f",
		"cat /etc/passwd", "cat ../x", "cat a/../../x", "cat ~/x", `cat \/etc/passwd`, "cat {/etc/passwd,a}", "cd; cat x", "cd -", "cd / && ls",
		"cat .env", `cat .e""nv`, "cat .e*", "cat *", "cat < .env", "git show HEAD:.env", "grep -r KEY .", "grep -f.env a",
		"cd .docker && cat config.json", "echo $TOKEN", "cat $(echo x)", "ls .*/",
	)...)
	destructive := shell("ls")
	destructive.Class = approvals.Destructive
	expect(t, nil, approvals.Ask,
		write("a.go"), read(".env"), read("../a"), fetch("example.com"), shell("ls", "*"), shell(""), destructive, approvals.Call{Tool: "unclassified"})
}

func TestSecretsAreKnownByName(t *testing.T) {
	for _, name := range []string{
		".env", "api/.ENV.local", "prod.env", "certs/tls.key", "id_ed25519", "/home/a/.ssh/config", ".aws/credentials",
		".npmrc", `C:\Users\a\.netrc`, "a/../.env", ".docker/config.json", "terraform.tfstate",
	} {
		assert.True(t, approvals.IsSecretPath(name), name)
	}
	for _, name := range []string{"", ".", ".env.example", ".env.local.sample", "id_rsa.pub", "env.go", "key.go", "credentials.go", "config.json"} {
		assert.False(t, approvals.IsSecretPath(name), name)
	}
}

func answer(decision approvals.Decision, err error) approvals.Policy {
	return approvals.PolicyFunc(func(context.Context, approvals.Call) (approvals.Decision, error) { return decision, err })
}

func TestTheStrictestPolicyWinsAndABrokenOneDenies(t *testing.T) {
	allow := answer(approvals.Decision{Action: approvals.Allow}, nil)
	for _, c := range []struct {
		other approvals.Policy
		want  approvals.Action
	}{
		{answer(approvals.Decision{Action: approvals.Abstain}, nil), approvals.Allow},
		{answer(approvals.Decision{Action: approvals.Ask}, nil), approvals.Ask},
		{answer(approvals.Decision{Action: approvals.Deny}, nil), approvals.Deny},
		{answer(approvals.Decision{}, nil), approvals.Deny},
		{answer(approvals.Decision{Action: approvals.Allow}, errors.New("down")), approvals.Deny},
		{approvals.Rules{{Action: "permit"}}, approvals.Deny},
	} {
		assert.Equal(t, c.want, approvals.Decide(t.Context(), write("a"), allow, c.other).Action)
		assert.Equal(t, c.want, approvals.Decide(t.Context(), write("a"), c.other, allow).Action)
	}
}

func TestModesAnswerQuestionsAndLiftNoDenial(t *testing.T) {
	const allow, ask, deny = approvals.Allow, approvals.Ask, approvals.Deny
	// Each row is for a read, a write and a command that the policies ask about.
	for mode, want := range map[approvals.Mode][3]approvals.Action{
		approvals.AskAlways:  {ask, ask, ask},
		approvals.AllowEdits: {ask, allow, ask},
		approvals.AllowAll:   {allow, allow, allow},
		approvals.AllowNone:  {deny, deny, deny},
		approvals.PlanOnly:   {ask, deny, deny},
	} {
		for i, call := range []approvals.Call{read(".env"), write("a"), shell("make")} {
			assert.Equal(t, want[i], mode.Apply(call, approvals.Decision{Action: ask}).Action, "%s %s", mode, call.Tool)
			assert.Equal(t, deny, mode.Apply(call, approvals.Decision{Action: deny}).Action)
		}
	}
	assert.Equal(t, deny, approvals.PlanOnly.Apply(write("a"), approvals.Decision{Action: allow}).Action)
}

func TestASessionScopeCoversOnlyCallsThatAreAlike(t *testing.T) {
	assert.Equal(t, approvals.Scope(write("a.go")), approvals.Scope(write("b.go")))
	assert.Equal(t, approvals.Scope(fetch("a", "b")), approvals.Scope(fetch("b", "a")))

	seen := map[string]bool{}
	for _, call := range []approvals.Call{
		write("a.go"), write(".env"), write("tls.key"), write("../a"), read(".env"),
		shell("make"), shell("make install"), shell("make", "*"), shell("make\nnetwork: *"), fetch("a", "b"), fetch("a, b"),
	} {
		assert.False(t, seen[approvals.Scope(call)], approvals.Scope(call))
		seen[approvals.Scope(call)] = true
	}
}
