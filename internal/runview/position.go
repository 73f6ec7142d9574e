package runview

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/runid"
)

// Position returns a run's place in a list, as text. It still works after the run has been removed.
func Position(run belay.Summary) string {
	return fmt.Sprintf("%d/%s", run.CreatedAt.UnixMicro(), run.ID)
}

// ParsePosition returns the [belay.ListOptions.After] for a [Position], or nil if the text is not one.
func ParsePosition(text string) *belay.Summary {
	created, id, _ := strings.Cut(text, "/")
	micros, err := strconv.ParseInt(created, 10, 64)
	if err != nil || !runid.Valid(id) {
		return nil
	}
	return &belay.Summary{ID: id, CreatedAt: time.UnixMicro(micros)}
}
