// Package lists has the few functions on slices that the standard library lacks. None changes its argument.
package lists

import (
	"cmp"
	"slices"
)

// Filter returns the matching items.
func Filter[T any](items []T, matches func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !matches(item) })
}

// Without returns the items that are not among the others.
func Without[T comparable](items, others []T) []T {
	isOther := Set(others)
	return Filter(items, func(item T) bool { return !isOther[item] })
}

// Map returns what each item converts to, or nil if there are none.
func Map[T, R any](items []T, convert func(T) R) (results []R) {
	for _, item := range items {
		results = append(results, convert(item))
	}
	return results
}

// Set holds true for each item.
func Set[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// Distinct returns each item once, sorted.
func Distinct[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// Group holds the items of each key, in their order.
func Group[T any, K comparable](items []T, keyOf func(T) K) map[K][]T {
	groups := map[K][]T{}
	for _, item := range items {
		key := keyOf(item)
		groups[key] = append(groups[key], item)
	}
	return groups
}
