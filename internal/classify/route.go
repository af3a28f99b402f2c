package classify

import (
	"iter"
	"strings"
)

const (
	// maxSegments and maxLiteralBytes bound a route's length.
	maxSegments     = 8
	maxLiteralBytes = 32

	// AnyRoute matches every path.
	AnyRoute = "/**"
)

// Segments yields the segments of a path's route: "*" for an id or a slug, and a final "**" for great depth.
// Empty segments are skipped, because servers merge slashes.
func Segments(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for depth := 0; ; depth++ {
			var segment string
			if segment, path = nextSegment(path); segment == "" {
				return
			}
			if depth == maxSegments {
				yield("**")
				return
			}
			if isVariable(segment) {
				segment = "*"
			}
			if !yield(segment) {
				return
			}
		}
	}
}

func nextSegment(path string) (segment, rest string) {
	for path != "" && path[0] == '/' {
		path = path[1:]
	}
	segment, rest, _ = strings.Cut(path, "/")
	return segment, rest
}

// isVariable reports whether a segment looks like data rather than a name that a programmer chose.
func isVariable(segment string) bool {
	if len(segment) > maxLiteralBytes {
		return true
	}
	var digits, hyphens, hex int
	for i := range len(segment) {
		switch c := segment[i]; {
		case c >= '0' && c <= '9':
			digits++
		case c >= 'a' && c <= 'f':
			hex++
		case c >= 'a' && c <= 'z', c >= 'A' && c <= 'Z', c == '.', c == '_', c == '~':
		case c == '-':
			hyphens++
		default:
			return true
		}
	}
	// A number before an extension, as in 404.php, is still a name.
	named := strings.IndexByte(segment, '.') >= 0 && digits < 5
	return digits == len(segment) || hyphens >= 3 || digits >= 3 && !named || len(segment) >= 8 && digits+hex == len(segment)
}

// LastNumber gives the last run of digits in a path, modulo 2^64, or 0.
func LastNumber(path string) (number uint64) {
	isDigit := func(i int) bool { return path[i]-'0' <= 9 }
	i := len(path) - 1
	for i >= 0 && !isDigit(i) {
		i--
	}
	for place := uint64(1); i >= 0 && isDigit(i); i, place = i-1, place*10 {
		number += place * uint64(path[i]-'0')
	}
	return number
}

// Route gives the path with its variable segments starred.
func Route(path string) string {
	var route strings.Builder
	for segment := range Segments(path) {
		route.WriteByte('/')
		route.WriteString(segment)
	}
	if route.Len() == 0 {
		return "/"
	}
	return route.String()
}

// Section gives the pattern of everything under the path's first segment.
func Section(path string) string {
	for segment := range Segments(path) {
		return "/" + segment + AnyRoute
	}
	return "/"
}

// MatchRoute reports whether a path is the given one, has the given route, or lies in the given section.
func MatchRoute(pattern, path string) bool { return matchSegments(pattern, path, false) }

func matchSegments(pattern, path string, byPerson bool) bool {
	for {
		var want, segment string
		want, pattern = nextSegment(pattern)
		segment, path = nextSegment(path)
		switch {
		case want == "**":
			return true
		case want == "" || segment == "":
			return want == segment
		case want == segment:
		case want == "*":
			if !byPerson && !isVariable(segment) {
				return false
			}
		case !byPerson || !strings.EqualFold(want, segment):
			return false
		}
	}
}
