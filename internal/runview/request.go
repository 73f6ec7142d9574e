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
	switch {
	case len(names) > 0:
		return "Only " + english.OxfordWordSeries(names, "or") + " can approve this."
	case len(request.Approvers) > 0:
		return "Nobody can approve this, because its only approver owns the run."
	case request.NoSelfApproval:
		return "Only a reviewer of the run can approve this, and not " + request.User + "."
	}
	return ""
}
