package binding

import (
	"fmt"
	"regexp"

	"github.com/belay/belay/harness"
)

var blockTag = regexp.MustCompile(`(?i)<(\s*/?\s*(task_state|source|summary|history)[\s/>])`)

// Quote puts untrusted data in a tagged block for a model to read. It escapes whatever in the
// data could close the block or imitate another.
func Quote(tag string, entry harness.Entry) string {
	escape := func(s string) string { return blockTag.ReplaceAllString(s, "&lt;$1") }
	return fmt.Sprintf("<%s origin=%q>\n%s</%s>\n\n", tag, escape(entry.Origin), escape(entry.Text+"\n"), tag)
}
