// Package median finds the middle of a list of numbers.
package median

import "slices"

// Of returns the median of values, which must not be empty.
func Of(values []float64) float64 {
	sorted := slices.Clone(values)
	slices.Sort(sorted)
	middle := len(sorted) / 2
	return sorted[middle]
}
