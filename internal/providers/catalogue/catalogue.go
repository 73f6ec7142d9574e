// Package catalogue describes hosted models: their limits, their effort levels
// and their prices.
//
// The data is a copy of Charm's Catwalk that is compiled into the program, with
// the corrections in corrections.go. It is decoded at first use. Models are
// released faster than Belay is, so [Find] also describes models that the data
// lacks.
package catalogue

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
)

// Vendor names one list of models. The same model can have other limits and
// another price in another vendor's list.
type Vendor string

// The vendors that the catalogue covers. Any other value has no models.
const (
	Anthropic  Vendor = "anthropic"
	DeepSeek   Vendor = "deepseek"
	Gemini     Vendor = "gemini"
	Groq       Vendor = "groq"
	Mistral    Vendor = "mistral"
	OpenAI     Vendor = "openai"
	OpenRouter Vendor = "openrouter"
	XAI        Vendor = "xai"

	// AnyMaker has [Find] search the lists of all the vendors that make their own
	// models. It suits a gateway, which may serve any of them.
	AnyMaker Vendor = ""
)

const (
	// WorkingWindow is the largest window that Belay uses unless the user asks for
	// more. Every round pays for the whole conversation again, and above this size
	// several vendors charge higher rates than the ones in the catalogue.
	WorkingWindow = 200_000
	// assumedWindow is the window of a model about which nothing is known.
	assumedWindow = 128_000
)

// Model describes one model. Its slice and its price are shared, and must not
// be modified.
type Model struct {
	Name string
	// Listed is true if the catalogue has this very model. Otherwise the other
	// fields are estimates, and there is no price.
	Listed bool
	// ContextWindow is the most tokens that the model takes, input and output together.
	ContextWindow int
	// MaxOutputTokens is the longest reply, or zero if that is unknown.
	MaxOutputTokens  int
	Images, Thinking bool
	// Efforts lists the effort levels that the model accepts. It is empty if the
	// effort cannot be set, which is also true of some models that think.
	Efforts []string
	// Price is nil if it is unknown.
	Price *budgets.Price
}

// Capabilities returns the model's description in the form that providers report.
func (m Model) Capabilities() model.Capabilities {
	can := model.Capabilities{
		ContextWindow: min(m.ContextWindow, WorkingWindow), MaxOutputTokens: m.MaxOutputTokens,
		Tools: true, Images: m.Images, Thinking: m.Thinking,
	}
	// An estimate must not cap the window that a user sets.
	if m.Listed {
		can.MaxContextWindow = m.ContextWindow
	}
	return can
}

// Effort returns the level to send when the given one is wanted. It returns ""
// if no level is to be sent.
func (m Model) Effort(wanted string) string { return NearestEffort(wanted, m.Efforts) }

// Models returns a vendor's models, sorted by name.
func Models(vendor Vendor) []Model { return slices.Clone(lists()[vendor].models) }

// Find describes a vendor's model. It tries, in order:
//
//  1. the name itself, in any letter case;
//  2. the name without a date, "-latest" or a routing suffix such as ":nitro";
//  3. the newest member of the same family that is not newer than the model,
//     whose limits it takes but never its price.
//
// If all three fail, Find reports false and assumes a model that can do
// everything, which leaves it to the server to object.
func Find(vendor Vendor, name string) (m Model, known bool) {
	vendors := []Vendor{vendor}
	if vendor == AnyMaker {
		vendors = []Vendor{OpenAI, Anthropic, Gemini, XAI, DeepSeek, Mistral}
	}
	for _, vendor := range vendors {
		if m, known := lists()[vendor].find(name); known {
			return m, true
		}
	}
	return Model{Name: name, ContextWindow: assumedWindow, Images: true, Thinking: true, Efforts: effortLevels}, false
}

// list holds one vendor's models.
type list struct {
	models []Model
	// byName has each model under its normalized name and under its aliases.
	byName map[string]Model
}

func (l list) find(name string) (m Model, known bool) {
	// Google's API accepts a model's name with or without this prefix.
	key := strings.TrimPrefix(normalize(name), "models/")
	for _, candidate := range []string{key, undated(key)} {
		if listed, ok := l.byName[candidate]; ok {
			return listed, true
		}
	}
	relative, ok := l.nearestRelative(undated(key))
	if !ok {
		return Model{}, false
	}
	relative.Name, relative.Listed, relative.Price = name, false, nil
	// The two lowest levels come and go within a family, and a model that lacks
	// them refuses the request.
	relative.Efforts = slices.DeleteFunc(slices.Clone(relative.Efforts), func(level string) bool {
		return level == "none" || level == "minimal"
	})
	return relative, true
}

// nearestRelative returns the listed model of the same family that has the
// highest version not above that of name. Among equals it prefers the same
// variant, such as "mini".
func (l list) nearestRelative(name string) (nearest Model, found bool) {
	wanted, ok := parseName(name)
	if !ok {
		return Model{}, false
	}
	var best nameParts
	for _, m := range l.models {
		parts, ok := parseName(undated(normalize(m.Name)))
		if !ok || parts.family != wanted.family || parts.version > wanted.version {
			continue
		}
		if !found || parts.version > best.version || parts.version == best.version && parts.variant == wanted.variant {
			nearest, best, found = m, parts, true
		}
	}
	return nearest, found
}

// nameParts is a model's name taken apart. "gpt-5.4-mini" has the family "gpt-",
// the version 5.4 and the variant "-mini".
type nameParts struct {
	family, variant string
	version         float64
}

var (
	versionedName = regexp.MustCompile(`^(\D+)(\d)(?:-(\d{1,2})\b)?(\D.*)?$`)
	nameSuffix    = regexp.MustCompile(`([-@]\d{8}|-\d{4}-\d\d-\d\d|-latest)?(:[a-z]+)?$`)
)

// parseName takes a normalized name apart, and reports whether it has a version.
func parseName(name string) (nameParts, bool) {
	match := versionedName.FindStringSubmatch(name)
	if match == nil {
		return nameParts{}, false
	}
	version, err := strconv.ParseFloat(match[2]+"."+match[3], 64)
	return nameParts{family: match[1], version: version, variant: match[4]}, err == nil
}

// normalize makes the spellings of a name equal. Vendors write the same version
// as both "4.5" and "4-5".
func normalize(name string) string { return strings.ReplaceAll(strings.ToLower(name), ".", "-") }

// undated removes the suffixes that select a snapshot of a model or a route to it.
func undated(name string) string { return nameSuffix.ReplaceAllString(name, "") }
