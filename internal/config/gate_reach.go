package config

import (
	"net/http"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/lazyregexp"
)

// parameterPattern fits a segment in which another router would take any id.
var parameterPattern = lazyregexp.New(`^(:[A-Za-z_]\w*|\{.*\}|<.*>)$`)

func (d *decoder) checkRoutes(key string, routes []string) {
	for i, route := range routes {
		d.checkRoute(at(key, i), route)
	}
}

func (d *decoder) checkRoute(key, route string) {
	segments := strings.Split(route, "/")
	for i, segment := range segments {
		if parameterPattern.MatchString(segment) {
			segments[i] = "*"
		}
	}
	if meant := strings.Join(segments, "/"); meant != route {
		d.report(key, "the route %.80q needs a * in place of the id, as in %.80s", route, meant)
	}
}

// checkMethod refuses only slips for the usual methods, since an origin may have methods of its own.
func (d *decoder) checkMethod(key, method string) {
	usual := []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions}
	given := strings.ToUpper(method)
	if slices.Contains(usual, given) {
		return
	}
	if given == "*" || given == "ALL" || given == "ANY" {
		d.report(key, "%q is not a method; leave the key out to cover them all", method)
	}
	letters := func(word string) string { return string(slices.Sorted(slices.Values([]byte(word)))) }
	for _, meant := range usual {
		if letters(given) == letters(meant) || levenshtein.ComputeDistance(given, meant) == 1 {
			d.report(key, "%.40q is not a method; did you mean %s?", method, meant)
		}
	}
}

// reach is the filters of an entry in a list whose first fit counts. kinds are message types or tiers.
type reach struct {
	key, name                     string
	sites, routes, methods, kinds []string
}

// checkShadows refuses an entry that earlier ones leave no request for.
func (d *decoder) checkShadows(entries []reach) {
	// A filter that could not be read would seem to fit more than it does.
	if len(d.problems) > 0 {
		return
	}
	for i := range entries {
		if by := entries[i].shadowedBy(entries[:i]); by != nil {
			d.report(entries[i].key, "%s can never match, since the first that fits counts and all its requests go to %s; move it before that, or remove it",
				entries[i].name, strings.Join(by, " or "))
		}
	}
}

// shadowedBy names the earlier entries that take all of r's routes between them, or none.
func (r *reach) shadowedBy(earlier []reach) (names []string) {
	routes := r.routes
	if len(routes) == 0 {
		routes = []string{"/**"}
	}
	for _, route := range routes {
		i := slices.IndexFunc(earlier, func(e reach) bool {
			return covers(e.sites, r.sites, func(a, b string) bool { return a == b }) && covers(e.methods, r.methods, coversMethod) &&
				covers(e.kinds, r.kinds, func(a, b string) bool { return a == b || a == "*" }) && covers(e.routes, []string{route}, coversRoute)
		})
		if i < 0 {
			return nil
		}
		if !slices.Contains(names, earlier[i].name) {
			names = append(names, earlier[i].name)
		}
	}
	return names
}

// covers reports whether one filter fits all that another does. An empty one fits everything.
func covers(wide, narrow []string, includes func(wide, narrow string) bool) bool {
	return len(wide) == 0 || len(narrow) > 0 && !slices.ContainsFunc(narrow, func(n string) bool {
		return !slices.ContainsFunc(wide, func(w string) bool { return includes(w, n) })
	})
}

func coversMethod(wide, narrow string) bool {
	return strings.EqualFold(wide, narrow) || strings.EqualFold(wide, http.MethodGet) && strings.EqualFold(narrow, http.MethodHead)
}

// coversRoute reads the narrow pattern as a path, both with a segment for its final ** and without.
func coversRoute(wide, narrow string) bool {
	return classify.MatchPattern(wide, narrow) && classify.MatchPattern(wide, strings.TrimSuffix(strings.TrimRight(narrow, "/"), "**"))
}
