package step

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAYearsWaitForASlotTakesFewChecks(t *testing.T) {
	const earlierWaits = 40 // such as for approvals and retries
	a := &Attempt{ID: AttemptID{Resume: earlierWaits}}
	assert.Equal(t, time.Second, checkInterval(a, earlierWaits))
	for waited := time.Duration(0); waited < 365*24*time.Hour; a.ID.Resume++ {
		waited += checkInterval(a, earlierWaits)
	}
	assert.Equal(t, 25, a.ID.Resume-earlierWaits)
}
