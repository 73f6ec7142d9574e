package approvals

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay/belay/internal/config/expr"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/text/foldname"
)

// Rule gives an action for the calls that meet all of its conditions. A rule with
// no conditions applies to every call.
type Rule struct {
	// Tool is a tool's name, in which * matches any text, as in "orders_*".
	Tool  string `json:"tool,omitempty"`
	Class Class  `json:"class,omitempty"`
	// Path is a glob relative to the workspace, such as "docs" or "**/*.sql". If it
	// matches a folder, it also matches everything inside that folder.
	Path string `json:"path,omitempty"`
	// Command is a program and its first arguments, such as "go test". An allow rule
	// matches only a command that starts with exactly these words. An ask or deny rule
	// matches loosely: "git push" also matches `sh -c 'git -C x push'`.
	Command string `json:"command,omitempty"`
	// Host is a host name, in which * matches any text, as in "*.example.com".
	Host string `json:"host,omitempty"`
	// Secret limits the rule to calls that name a file for which [IsSecretPath] is
	// true.
	Secret bool `json:"secret,omitempty"`
	// When is a CEL condition over args, tool, tenant and user. It is evaluated only
	// if the other conditions are met. If evaluating it returns an error, the call is
	// denied.
	When string `json:"when,omitempty"`

	// Action is allow, ask or deny.
	Action Action `json:"action"`
	// Reason is shown to the person who is asked, or to the model if the call is
	// denied.
	Reason string `json:"reason,omitempty"`
	// Final makes a denial stop the run.
	Final bool `json:"final,omitempty"`
	// Approvers, in a rule that asks, lists the only users who may approve. They can read the run.
	Approvers Users `json:"approvers,omitzero"`
	// SelfApproval, if it is false in a rule that asks, keeps the run's own user from approving.
	SelfApproval *bool `json:"self_approval,omitempty"`
}

// Validate returns an error if the rule is malformed or could never match.
func (r Rule) Validate() error {
	_, toolErr := path.Match(r.Tool, "")
	_, hostErr := path.Match(r.Host, "")
	switch words := strings.Join(r.words(), " "); {
	case r.Action != Allow && r.Action != Ask && r.Action != Deny:
		return fielderr.At(fmt.Errorf("%q is not an action: use allow, ask or deny", r.Action), "action")
	case r.Final && r.Action != Deny:
		return fielderr.At(errors.New("only a denial can be final"), "final")
	case r.Approvers != Users{} && r.Action != Ask:
		return fielderr.At(errors.New("only a rule that asks can have approvers"), "approvers")
	case r.SelfApproval != nil && r.Action != Ask:
		return fielderr.At(errors.New("only a rule that asks can have self_approval"), "self_approval")
	case !all(r.Approvers.List(), runid.Valid):
		return fielderr.At(errors.New("the name of a user is "+runid.Rule), "approvers")
	case toolErr != nil || strings.ContainsAny(r.Tool, ", |"):
		return fielderr.At(fmt.Errorf("%q is not a tool's name: write one rule for each tool, or use *", r.Tool), "tool")
	case r.Class.Validate() != nil:
		return fielderr.At(r.Class.Validate(), "class")
	case !doublestar.ValidatePattern(r.Path) || outsideWorkspace(r.Path) || strings.HasPrefix(r.Path, "~/"):
		return fielderr.At(fmt.Errorf("%q is not a glob inside the workspace: write it like src/**/*.go", r.Path), "path")
	case r.Command != "" && (words == "" || strings.ContainsAny(words, "*;&|<>()$`'\"\\")):
		return fielderr.At(fmt.Errorf(`%q is not a program and its first arguments: write it like "go test"`, r.Command), "command")
	case hostErr != nil || strings.ContainsAny(r.Host, "/, "):
		return fielderr.At(fmt.Errorf("%q is not a host: write it like example.com or *.example.com", r.Host), "host")
	case r.When != "":
		_, err := r.condition()
		return fielderr.At(err, "when")
	}
	return nil
}

func (r Rule) condition() (*expr.Program, error) {
	return expr.CompileBool(r.When, "args", "tool", "tenant", "user")
}

// words splits Command into words. It drops a trailing " *", which is redundant
// because Command is always matched as a prefix.
func (r Rule) words() []string {
	return strings.Fields(strings.TrimSuffix(strings.TrimSpace(r.Command), " *"))
}

// matches reports whether each condition is met by some part of the call.
func (r Rule) matches(ctx context.Context, c parsedCall) (bool, error) {
	if !r.matchesTool(c.Call) ||
		r.Path != "" && !slices.ContainsFunc(c.files, r.matchesPath) ||
		r.Host != "" && !slices.ContainsFunc(c.Hosts, r.matchesHost) ||
		r.Secret && len(c.secrets()) == 0 ||
		r.Command != "" && !slices.ContainsFunc(slices.Concat(c.script.commands, c.script.inner), r.matchesCommand) {
		return false, nil
	}
	if r.When == "" {
		return true, nil
	}
	condition, err := r.condition()
	if err != nil {
		return false, err
	}
	args := c.Arguments
	if len(args) == 0 {
		args = json.RawMessage("{}")
	}
	return condition.Bool(ctx, expr.Vars{"args": args, "tool": c.Tool, "tenant": c.Tenant, "user": c.User})
}

func (r Rule) matchesTool(call Call) bool {
	// The name of a graph's function has slashes, which path.Match would not let * match.
	hideSlashes := func(name string) string { return strings.ReplaceAll(name, "/", "\x00") }
	named, _ := path.Match(hideSlashes(cmp.Or(r.Tool, "*")), hideSlashes(call.Tool))
	return named && (r.Class == "" || r.Class == call.Class)
}

func (r Rule) matchesPath(name string) bool {
	pattern, name := path.Clean(r.Path), path.Clean(name)
	if r.Action != Allow {
		// Ask and deny rules ignore letter case and the encoding of accents, because some file systems do.
		pattern, name = foldname.Fold(pattern), foldname.Fold(name)
	} else if outsideWorkspace(name) {
		return false
	}
	return doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(path.Join(pattern, "**"), name)
}

func (r Rule) matchesHost(host string) bool {
	// A call that may connect to any host could connect to this rule's host.
	if host == "*" && r.Action != Allow {
		return true
	}
	bare, _, err := net.SplitHostPort(host)
	if err != nil {
		bare = host
	}
	return slices.ContainsFunc([]string{host, bare}, func(name string) bool {
		matched, _ := path.Match(strings.ToLower(r.Host), strings.ToLower(strings.TrimSuffix(name, ".")))
		return matched && (host != "*" || r.Host == "*")
	})
}

func (r Rule) matchesCommand(c command) bool {
	if r.Action == Allow {
		return c.startsWith(r.words())
	}
	return c.matchesLoosely(r.words())
}
