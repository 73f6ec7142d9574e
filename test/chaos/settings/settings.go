// Package settings holds the values that a chaos trial and its workers must agree on.
package settings

import "github.com/belay/belay/budgets"

// The settings.
const (
	// MaxOutputTokens is the longest reply that the workers ask a model for.
	MaxOutputTokens = 300
	// Price is the price of a million tokens.
	Price = budgets.Dollar
	// PricedHarness names its own model and price, since belay.Execute takes no prices.
	PricedHarness = "priced"

	// QueuedUser may have RunsAtOnce runs at once.
	QueuedUser = "queued"
	RunsAtOnce = 2
	// TokensPerDay is the quota of each user except QueuedUser and "default". Any one call fits
	// in it, and three jobs seldom do.
	TokensPerDay = 4500

	// PlainNotices and IdempotentNotices are the environment variables that hold the URLs of the
	// two webhooks for notices.
	PlainNotices      = "PLAIN_NOTICES"
	IdempotentNotices = "IDEMPOTENT_NOTICES"
)
