package catalogue

import "slices"

// effortLevels lists every level of reasoning effort, from least to most.
var effortLevels = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}

// NearestEffort returns the offered level that is nearest to the wanted one. Of
// two that are equally near it returns the higher, so that a request for a little
// thinking never turns thinking off. It returns "" if no level is wanted or offered.
func NearestEffort(wanted string, offered []string) string {
	position := slices.Index(effortLevels, wanted)
	if position < 0 {
		return ""
	}
	for distance := range effortLevels {
		for _, i := range []int{position + distance, position - distance} {
			if i >= 0 && i < len(effortLevels) && slices.Contains(offered, effortLevels[i]) {
				return effortLevels[i]
			}
		}
	}
	return ""
}
