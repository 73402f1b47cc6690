package schema

import (
	"encoding/json"
	"fmt"
	"slices"
)

// The limits on the schema of a tool's definition. The compiler cannot be stopped, and its time grows with the square
// of each, so they are checked before it starts.
const (
	// maxObjects counts objects and booleans wherever they stand, since a reference can make a schema of any of them.
	maxObjects = 10_000
	// maxNames counts the different references, ids and anchors.
	maxNames = 1000
	// maxPathBytes bounds the sum of the paths to all values, which the compiler writes out, compares and keeps.
	maxPathBytes = 4 << 20
	// maxComparisons bounds the work of seeing that no list such as an `enum` has a value twice.
	maxComparisons = 250_000
	// shortList is the length up to which the compiler compares every pair. It may do so for any objects and arrays.
	shortList = 20
	// stepBytes is what a step adds to a path, beside its key.
	stepBytes = 8
	// textBlock is the length of text that counts as one more value.
	textBlock = 256
)

var (
	namingKeywords = []string{"$anchor", "$dynamicAnchor", "$dynamicRef", "$id", "$recursiveRef", "$ref", "id"}
	// setKeywords hold a list of distinct values, and namedSetKeywords an object of such lists.
	setKeywords      = []string{"enum", "required", "type"}
	namedSetKeywords = []string{"dependencies", "dependentRequired"}
)

// size is the measure of a schema against those limits.
type size struct {
	objects     int
	names       map[string]bool
	pathBytes   int
	comparisons int
}

// checkSize returns an error if a schema is past a limit.
func checkSize(document any) error {
	s := size{names: map[string]bool{}}
	s.add(document, 0)
	switch {
	case s.objects > maxObjects:
		return fmt.Errorf("it is past the limit of %d objects and booleans (schema objects)", maxObjects)
	case len(s.names) > maxNames:
		return fmt.Errorf("it is past the limit of %d different references, ids and anchors (schema references)",
			maxNames)
	case s.pathBytes > maxPathBytes:
		return fmt.Errorf("the paths to its values are past the limit of %d MiB (schema paths)", maxPathBytes>>20)
	case s.comparisons > maxComparisons:
		return fmt.Errorf("its lists of distinct values are past the limit of %d comparisons (schema lists)",
			maxComparisons)
	}
	return nil
}

// Footprint returns a generous estimate of the bytes that a schema holds once it is compiled and in use.
func Footprint(document any) int {
	s := size{names: map[string]bool{}}
	s.add(document, 0)
	return min(s.objects, maxObjects)<<12 + 4*min(s.pathBytes, maxPathBytes)
}

// add measures a value whose path has the given length.
func (s *size) add(value any, path int) {
	s.pathBytes += path
	if s.pathBytes > maxPathBytes || s.comparisons > maxComparisons {
		return
	}
	switch v := value.(type) {
	case bool:
		s.objects++
	case string:
		s.pathBytes += len(v) / textBlock * path
	case json.Number:
		s.pathBytes += len(v) / textBlock * path
	case []any:
		for _, item := range v {
			s.add(item, path+stepBytes)
		}
	case map[string]any:
		s.objects++
		for key, member := range v {
			s.addKeyword(Keyword(key), member)
			s.add(member, path+stepBytes+len(key))
		}
	}
}

// addKeyword measures what a member costs if it is read as that keyword.
func (s *size) addKeyword(keyword string, value any) {
	switch v := value.(type) {
	case string:
		if len(s.names) <= maxNames && slices.Contains(namingKeywords, keyword) {
			s.names[v] = true
		}
	case []any:
		if slices.Contains(setKeywords, keyword) {
			s.addSet(v)
		}
	case map[string]any:
		if slices.Contains(namedSetKeywords, keyword) {
			for _, member := range v {
				list, _ := member.([]any)
				s.addSet(list)
			}
		}
	}
}

// addSet counts the items that may be compared with each other, times the values in them.
// Texts cost too little to count.
func (s *size) addSet(list []any) {
	items, values := 0, 0
	for _, item := range list {
		_, isNumber := item.(json.Number)
		if membersOf(item) > 0 || isNumber && len(list) <= shortList {
			items++
			values += countValues(item)
		}
	}
	s.comparisons += items * values
}

func countValues(value any) int {
	count := 1
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			count += countValues(item)
		}
	case map[string]any:
		for _, member := range v {
			count += countValues(member)
		}
	}
	return count
}
