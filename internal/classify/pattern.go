package classify

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// MatchPattern reports whether a path fits a pattern that a person wrote. Unlike in [MatchRoute],
// "*" stands for any one segment, and case is ignored, as many servers do.
func MatchPattern(pattern, path string) bool { return matchSegments(pattern, path, true) }

// CheckPattern says why a pattern could not mean what its author thinks.
func CheckPattern(pattern string) error {
	if !strings.HasPrefix(pattern, "/") || strings.Contains(pattern, "?") || !isPlain(pattern) {
		return fmt.Errorf("%.80q is not a route such as /login or /api/**: begin with /, and leave out queries, escapes and dot segments", pattern)
	}
	for segment, rest := nextSegment(pattern); segment != ""; segment, rest = nextSegment(rest) {
		if strings.Contains(segment, "*") && segment != "*" && (segment != "**" || rest != "") {
			return fmt.Errorf("in the route %.80q, * must be a whole segment and ** the last", pattern)
		}
	}
	return nil
}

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
