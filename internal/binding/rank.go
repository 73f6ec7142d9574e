package binding

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay/internal/text/clip"
)

const (
	maxQueryBytes = 2 << 10
	// maxRanked limits how many tools one search loads by keywords, and maxNamed how
	// many it loads by exact name.
	maxRanked = 5
	maxNamed  = 20
	// A tool that scores less than this share of the best score is not loaded.
	minScoreShare = 0.35
)

// index ranks tools for a query. A word weighs more if few tools have it, and weighs
// more in a tool's name than in its description.
type index struct {
	entries []indexEntry
	// toolsWith counts the tools that have each term.
	toolsWith map[string]int
}

type indexEntry struct {
	tool    Tool
	weights map[string]float64
}

func (x *index) add(tool Tool) {
	weights := map[string]float64{}
	// Each field's weight falls with its length, so that list_issues ranks above
	// list_issue_comments, and a long description does not match everything.
	addField := func(text string, weight float64) {
		all := terms(text)
		for _, term := range all {
			weights[term] += weight / math.Log2(float64(4+len(all)))
		}
	}
	addField(tool.Name, 2)
	addField(tool.Description, 1)
	addField(tool.Toolkit.Name, 1)

	if x.toolsWith == nil {
		x.toolsWith = map[string]int{}
	}
	for term := range weights {
		x.toolsWith[term]++
	}
	x.entries = append(x.entries, indexEntry{tool, weights})
}

// find returns the tools that the query names exactly. If the query has other
// words too, the best matches follow.
func (x *index) find(query string) (found []Tool) {
	query = clip.Head(query, maxQueryBytes)
	add := func(tool Tool, limit int) {
		if len(found) < limit && !slices.ContainsFunc(found, func(t Tool) bool { return t.Name == tool.Name }) {
			found = append(found, tool)
		}
	}
	onlyNames := true
	for _, word := range strings.FieldsFunc(query, isNotInName) {
		isName := false
		for _, entry := range x.entries {
			if strings.EqualFold(entry.tool.Name, word) {
				isName = true
				add(entry.tool, maxNamed)
			}
		}
		onlyNames = onlyNames && isName
	}
	if !onlyNames {
		for _, tool := range x.rank(terms(query)) {
			add(tool, maxRanked)
		}
	}
	return found
}

// rank returns the tools that match well, best first.
func (x *index) rank(query []string) (ranked []Tool) {
	scores, best := map[string]float64{}, 0.0
	for _, entry := range x.entries {
		score := 0.0
		for _, term := range query {
			if weight := entry.weights[term]; weight > 0 {
				score += weight * math.Log(1+float64(len(x.entries))/float64(x.toolsWith[term]))
			}
		}
		scores[entry.tool.Name], best = score, max(best, score)
	}
	for _, entry := range x.entries {
		if scores[entry.tool.Name] > best*minScoreShare {
			ranked = append(ranked, entry.tool)
		}
	}
	slices.SortStableFunc(ranked, func(a, b Tool) int { return cmp.Compare(scores[b.Name], scores[a.Name]) })
	return ranked
}

func isNotInName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
}

var (
	caseChange = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	// Chinese has no spaces, so each of its characters counts as a word.
	wordPattern = regexp.MustCompile(`\p{Han}|[^\PL\p{Han}]+|\pN+`)
	stopWords   = strings.Fields("a an and are as at be by for from i in is it me my of on or that the this to tool tools with")
)

// words splits prose, snake_case and camelCase into words in lower case.
func words(text string) []string {
	all := wordPattern.FindAllString(strings.ToLower(caseChange.ReplaceAllString(text, "$1 $2")), -1)
	return slices.DeleteFunc(all, func(word string) bool { return slices.Contains(stopWords, word) })
}

// terms returns the distinct stems of a text's words. A word such as GitHub counts
// both whole and in its parts.
func terms(text string) []string {
	all := append(words(text), words(strings.ToLower(text))...)
	for i, word := range all {
		all[i] = stem(word)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// stem removes common English endings, so that "create", "creates" and "creating"
// are one term.
func stem(word string) string {
	for _, ending := range []string{"s", "ing", "ed", "e", "i", "y"} {
		if short, ok := strings.CutSuffix(word, ending); ok && len(short) >= 3 && !strings.HasSuffix(word, "ss") {
			word = short
		}
	}
	return word
}
