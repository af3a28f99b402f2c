package classify

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// Starred gives the segments of a path that each "*" of a pattern stands for. The path must fit by [MatchPattern].
func Starred(pattern, path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for pattern, path := pattern, path; pattern != ""; {
			var want, segment string
			want, pattern = nextSegment(pattern)
			if segment, path = nextSegment(path); want == "*" && !yield(segment) {
				return
			}
		}
	}
}

// CheckIDPattern is [CheckPattern] for a pattern that must pick an id out of a path.
func CheckIDPattern(pattern string) error {
	if !slices.Contains(strings.Split(pattern, "/"), "*") {
		return fmt.Errorf("the route %.80q needs a * in place of the id, as in /rooms/*/**", pattern)
	}
	return CheckPattern(pattern)
}
