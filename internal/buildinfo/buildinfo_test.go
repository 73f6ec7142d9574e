package buildinfo

import (
	"runtime/debug"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheVersionNamesTheCommitOnce(t *testing.T) {
	const (
		full   = "0123456789abcdef0123456789abcdef01234567"
		pseudo = "v0.0.0-20260101000000-0123456789ab"
	)
	for name, c := range map[string]struct {
		module, recorded, linked string
		modified                 bool
		want                     string
	}{
		"nothing is known":      {want: "(devel)"},
		"a downloaded module":   {module: "v1.2.0", want: "v1.2.0"},
		"a tag":                 {module: "v1.2.0", recorded: full, want: "v1.2.0 commit 0123456789ab"},
		"a tag with changes":    {module: "v1.2.0+dirty", recorded: full, modified: true, want: "v1.2.0+dirty commit 0123456789ab+dirty"},
		"a commit with no tag":  {module: pseudo, recorded: full, linked: full[:12], want: pseudo},
		"a commit with changes": {module: pseudo + "+dirty", recorded: full, modified: true, linked: full[:12] + "+dirty", want: pseudo + "+dirty"},
		"an image":              {module: "(devel)", linked: full, want: "(devel) commit 0123456789ab"},
		"a short hash":          {module: "(devel)", linked: "0123456+dirty", want: "(devel) commit 0123456+dirty"},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: c.module}, Settings: []debug.BuildSetting{
			{Key: "vcs.revision", Value: c.recorded}, {Key: "vcs.modified", Value: strconv.FormatBool(c.modified)},
		}}
		assert.Equal(t, c.want, describe(info, c.linked), name)
	}
}
