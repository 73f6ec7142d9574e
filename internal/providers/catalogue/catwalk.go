package catalogue

import (
	"math"
	"slices"
	"strings"
	"sync"

	"charm.land/catwalk/pkg/catwalk"
	"charm.land/catwalk/pkg/embedded"

	"github.com/belay/belay/budgets"
)

// lists returns every vendor's models. Decoding takes some milliseconds, which a
// command that needs no model should not spend.
var lists = sync.OnceValue(func() map[Vendor]list {
	source := map[Vendor][]catwalk.Model{}
	for _, provider := range embedded.GetAll() {
		source[Vendor(provider.ID)] = provider.Models
	}
	// Catwalk has no list for Mistral. OpenRouter resells Mistral's models under
	// their own names and at their own prices.
	for _, entry := range source[OpenRouter] {
		if name, ok := strings.CutPrefix(entry.ID, "mistralai/"); ok {
			entry.ID = name
			source[Mistral] = append(source[Mistral], entry)
		}
	}

	all := map[Vendor]list{}
	// OpenRouter comes last, because it borrows from the other lists.
	for _, vendor := range []Vendor{Anthropic, DeepSeek, Gemini, Groq, Mistral, OpenAI, XAI, OpenRouter} {
		models := slices.Clone(additions[vendor])
		for _, entry := range source[vendor] {
			m := fromCatwalk(entry)
			correct(vendor, &m)
			if vendor == OpenRouter {
				borrowEfforts(&m, all)
			}
			models = append(models, m)
		}
		all[vendor] = newList(models, aliases[vendor])
	}
	return all
})

func newList(models []Model, aliases map[string]string) list {
	slices.SortFunc(models, func(a, b Model) int { return strings.Compare(a.Name, b.Name) })
	l := list{models: models, byName: map[string]Model{}}
	for i := range models {
		models[i].Listed = true
		// A snapshot also answers to its name without the date. A free route must not
		// stand in for the paid one.
		if name := normalize(models[i].Name); !strings.Contains(name, ":") {
			l.byName[undated(name)] = models[i]
		}
	}
	for _, m := range models {
		l.byName[normalize(m.Name)] = m
	}
	for alias, name := range aliases {
		l.byName[alias] = l.byName[name]
	}
	return l
}

func fromCatwalk(entry catwalk.Model) Model {
	m := Model{
		Name: entry.ID, ContextWindow: int(entry.ContextWindow), MaxOutputTokens: int(entry.DefaultMaxTokens),
		Images: entry.SupportsImages, Thinking: entry.CanReason, Efforts: entry.ReasoningLevels, Price: priceOf(entry),
	}
	// Catwalk writes a tenth of the window when it does not know the output limit.
	if m.MaxOutputTokens == m.ContextWindow/10 {
		m.MaxOutputTokens = 0
	}
	return m
}

// priceOf reads an entry's prices. Catwalk has two cache prices, whose meaning
// differs between entries: either can be the price of a read, and the second is
// sometimes a copy of the output price. Their size tells them apart, because a
// read costs less than fresh input and a write costs at least as much.
func priceOf(entry catwalk.Model) *budgets.Price {
	input, first, second := entry.CostPer1MIn, entry.CostPer1MInCached, entry.CostPer1MOutCached
	price := &budgets.Price{Input: dollars(input), Output: dollars(entry.CostPer1MOut)}
	switch {
	case second > 0 && second < input:
		price.CacheRead = new(dollars(second))
	case first > 0 && first < input:
		price.CacheRead = new(dollars(first))
	}
	if first > input {
		price.CacheWrite = new(dollars(first))
	}
	return price
}

func dollars(amount float64) budgets.Money {
	return budgets.Money(math.Round(amount * float64(budgets.Dollar)))
}

// borrowEfforts gives an OpenRouter model the effort levels from its maker's own
// list. Catwalk gives the same three levels to every OpenRouter model that thinks.
func borrowEfforts(m *Model, all map[Vendor]list) {
	maker, name, _ := strings.Cut(normalize(m.Name), "/")
	if original := all[Vendor(maker)].byName[name]; len(original.Efforts) > 0 {
		m.Thinking, m.Efforts = true, original.Efforts
	}
}
