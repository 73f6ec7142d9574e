package localhost

import (
	"errors"
	"os"
)

// CheckAddress returns an error if TEMPORAL_ADDRESS names another server than the
// local host of home. A client of the local host ignores that variable, so it
// shows the error as a warning.
func CheckAddress(home string) error {
	address := os.Getenv("TEMPORAL_ADDRESS")
	if address == "" {
		return nil
	}
	if state, err := Find(home); err == nil && state.TemporalAddress == address {
		return nil
	}
	return errors.New("TEMPORAL_ADDRESS is ignored: without BELAY_DATABASE_URL, Belay uses its local host")
}
