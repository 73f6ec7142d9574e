package app

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLastingProblemIsReportedRarelyAndANewOneAtOnce(t *testing.T) {
	var (
		reminder Reminder
		reported []time.Duration
	)
	start := time.Now()
	for elapsed := time.Duration(0); elapsed < 25*time.Minute; elapsed += time.Second {
		if reminder.Due(start.Add(elapsed)) {
			reported = append(reported, elapsed)
		}
	}
	assert.Equal(t, []time.Duration{0, 10 * time.Minute, 20 * time.Minute}, reported)
	reminder.Reset()
	assert.True(t, reminder.Due(start.Add(25*time.Minute)))
}
