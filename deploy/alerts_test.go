package deploy

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAlertsFireWhenTheyShould(t *testing.T) {
	offline(t, "promtool", "check", "rules", "alerts.yaml")
	offline(t, "promtool", "test", "rules", "testdata/alerts.yaml")
}

func TestEveryAlertIsTestedAndInTheRunbook(t *testing.T) {
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "alerts.yaml"), -1)
	assert.NotEmpty(t, alerts)
	for _, alert := range alerts {
		assert.Contains(t, read(t, "testdata/alerts.yaml"), alert[1])
		assert.Contains(t, read(t, "../docs/runbook.md"), "\n### "+alert[1]+"\n")
	}
}
