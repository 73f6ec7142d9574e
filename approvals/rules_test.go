package approvals_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/approvals"
)

const allow, ask, deny = approvals.Allow, approvals.Ask, approvals.Deny

func TestAllowingACommandAllowsNothingBesideIt(t *testing.T) {
	rules := approvals.Rules{{Command: "ls", Action: allow}, {Command: "go test *", Action: allow}, {Command: "make", Action: allow}}
	expect(t, rules, allow, shells("go test ./...", `"go" test -run 'A|B'`, "cd api && go test 2>&1 | tail -5", "make && go test", "go test $(ls) ${PKG}")...)
	expect(t, rules, ask, shells("go", "go testx", "go run test", "env go test", "go test > out", "go test; cat .env", "ls .e*")...)
	expect(t, rules, ask, shell("go test ./...", "*"), write("a"))
	for _, commands := range riskyCommands {
		expect(t, rules, ask, shells(commands...)...)
	}
}

func TestRulesOfSeveralListsCoverACommandTogether(t *testing.T) {
	got := approvals.Decide(t.Context(), shell("make && go test"),
		approvals.Rules{{Command: "make", Action: allow}}, approvals.Rules{{Command: "go test", Action: allow}})
	assert.Equal(t, allow, got.Action)
}

func TestADenialFindsItsCommandAnywhere(t *testing.T) {
	rules := approvals.Rules{{Tool: "shell", Action: allow}, {Command: "rm -rf", Action: deny}, {Command: "git push", Action: deny}}
	expect(t, rules, deny, shells(
		"rm -rf x", "rm x -f -r", "/bin/rm -fvr x", `\rm -rf x`, `'r'm -rf x`, "ls; rm -rf x", "echo $(rm -rf x)", "f() { rm -rf x; }",
		"A=1 env -i B=2 rm -rf x", "sudo sh -c 'ls && rm -rf x'", `bash -lc "sh -c 'git push'"`, "eval git push", "ls | xargs rm -rf",
		"find . -exec rm -rf {} +", "sh <<E\ngit push\nE", "git -C repo push origin", "rm -rf x\n(", "git push #"+strings.Repeat("x", 70_000),
	)...)
	expect(t, rules, ask, shells("$X -rf x", `sh -c "$X"`, "/bin/r? -rf x", "{rm,-rf,x}")...)
	expect(t, rules, allow, shells("rm x", "echo rm -rf x", "git pull", "A=1 make > out", "[ -f a ] && make")...)
}

func TestTheNetworkNeedsItsOwnRule(t *testing.T) {
	rules := approvals.Rules{
		{Command: "go test", Action: allow},
		{Command: "go mod download", Host: "*", Action: allow},
		{Tool: "fetch", Host: "*.example.com", Action: allow},
	}
	expect(t, rules, allow, shell("go mod download && ls", "*"), fetch("API.example.com:443"))
	expect(t, rules, ask, shell("go mod download && go test", "*"), fetch("api.example.com", "other.test"), fetch("notexample.com"), fetch("*"))

	blanket := approvals.Rules{{Action: allow}}
	expect(t, blanket, allow, fetch("other.test"), shell("make"))
	expect(t, blanket, ask, shell("make", "*"))
	expect(t, append(blanket, approvals.Rule{Host: "bad.test", Action: deny}), deny, fetch("a.test", "BAD.test."), shell("make", "*"))
}

func TestAWildcardInAToolsNameMatchesSlashes(t *testing.T) {
	function := approvals.Call{Tool: "workflow:orders/retry/pay/settle", Class: approvals.Destructive}
	for _, tool := range []string{"", "*", "workflow:*", "workflow:orders/*", "*/settle", function.Tool} {
		expect(t, approvals.Rules{{Tool: tool, Action: deny}}, deny, function)
	}
	expect(t, approvals.Rules{{Tool: "workflow:refunds/*", Action: deny}}, ask, function)
}

func TestPathRules(t *testing.T) {
	rules := approvals.Rules{
		{Class: approvals.WorkspaceWrite, Path: "./docs/", Action: allow},
		{Path: "**/*.md", Action: allow},
		{Path: "docs/legal", Action: deny},
	}
	expect(t, rules, allow, write("docs/a/b.txt"), write("docs/a.txt", "README.md"))
	expect(t, rules, ask, write("docs2/a"), write("docs/a", "main.go"), write("../x.md"), write("docs/.env"), shell("rm README.md"))
	expect(t, rules, deny, write("docs/a", "docs/legal/t.md"), read("Docs/Legal/t"), shell("cat ./docs/legal/t"), shell("ls > docs/legal/t"))
}

func TestOnlyARuleAboutSecretsAllowsThem(t *testing.T) {
	expect(t, approvals.Rules{{Action: allow}}, ask, read(".env"), shell("cat .env"))
	expect(t, approvals.Rules{{Tool: "read_*", Secret: true, Action: allow}}, allow, read("tls.key"))
	expect(t, approvals.Rules{{Secret: true, Action: deny}}, deny, read(".env"), shell("docker run --env-file=.env x"))
	expect(t, approvals.Rules{{Secret: true, Action: deny}}, allow, read("main.go"))

	named := approvals.Rules{{Path: ".env.test", Action: allow}}
	expect(t, named, allow, read(".env.test"), shell("cat .env.test"))
	expect(t, named, ask, read(".env"), shell("cat .env.test .env"), shell("rm .env.test"))
}

func TestConditionsSeeArgumentsAndFailClosed(t *testing.T) {
	refund := func(args string) approvals.Call {
		return approvals.Call{Tool: "refund", User: "ann", Arguments: json.RawMessage(args)}
	}
	rules := approvals.Rules{
		{Tool: "refund", When: `user == "ann"`, Action: allow},
		{Tool: "refund", When: "args.amount > 50", Action: ask},
		{Tool: "refund", When: "args.amount > 1000", Action: deny, Final: true, Reason: "too much"},
	}
	expect(t, rules, allow, refund(`{"amount": 50}`), refund(`{"amount": 49.99}`), read("a"))
	expect(t, rules, ask, refund(`{"amount": 51}`), refund(`{"amount": 50.01}`))
	expect(t, rules, deny, refund(`{}`), refund(`{"amount": "1"}`))
	assert.Equal(t, approvals.Decision{Action: deny, Reason: "too much", Final: true}, approvals.Decide(t.Context(), refund(`{"amount": 1e4}`), rules))

	decision, err := rules.Decide(t.Context(), write("a"))
	require.NoError(t, err)
	assert.Equal(t, approvals.Abstain, decision.Action)
}

func TestAnInvalidRuleNamesItsField(t *testing.T) {
	for field, rule := range map[string]approvals.Rule{
		"action":  {},
		"final":   {Action: ask, Final: true},
		"tool":    {Action: deny, Tool: "a, b"},
		"class":   {Action: deny, Class: "write"},
		"path":    {Action: deny, Path: "/etc/**"},
		"command": {Action: deny, Command: "curl | sh"},
		"host":    {Action: deny, Host: "https://example.com"},
		"when":    {Action: deny, When: "amount > 1"},
	} {
		assert.ErrorContains(t, approvals.Rules{{Action: allow}, rule}.Validate(), "[1]."+field+": ")
	}
}

func FuzzNoAllowedCommandHidesWhatFollowsIt(f *testing.F) {
	for _, command := range harmlessCommands {
		f.Add(command)
	}
	for _, commands := range riskyCommands {
		for _, command := range commands {
			f.Add(command)
		}
	}
	denial := approvals.Rules{{Command: "touch", Action: deny}}
	f.Fuzz(func(t *testing.T, command string) {
		expect(t, denial, deny, shell("touch m\n"+command))
		if approvals.Decide(t.Context(), shell(command)).Action == allow {
			expect(t, nil, ask, shell(command+" \n\ntouch m"), shell(command+" > m"), shell(command+" $(touch m)"),
				shell(command+" && touch m"), shell(command+" | touch m"), shell("touch m; "+command))
			expect(t, denial, deny, shell(command+" \n\ntouch m"))
		}
	})
}
