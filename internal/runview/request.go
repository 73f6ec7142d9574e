package runview

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/harness"
)

// RequestDetail returns the whole command, diff or arguments of the call that a request is about. The
// text is not safe to print.
func RequestDetail(request harness.Request) string {
	if indented := new(bytes.Buffer); request.Detail == "" && json.Indent(indented, request.Arguments, "", "  ") == nil {
		return indented.String()
	}
	return request.Detail
}

// Approvers says who may approve a request, if a rule has limited that. Otherwise it returns "".
func Approvers(request harness.Request) string {
	names := slices.DeleteFunc(slices.Clone(request.Approvers), func(name string) bool { return !request.MayApprove(name) })
	action := "approve this"
	if request.Kind == harness.EffectRequest {
		action = "have it run again"
	}
	switch {
	case len(names) > 0:
		return "Only " + english.OxfordWordSeries(names, "or") + " can " + action + "."
	case len(request.Approvers) > 0:
		return "Nobody can " + action + ", because its only approver owns the run."
	case request.NoSelfApproval:
		return "Only a reviewer who was named when the run started can " + action + ", and not " + request.User + "."
	}
	return ""
}
