package activities

import (
	"testing"

	"github.com/belay/belay/internal/testkit/leakcheck"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }
