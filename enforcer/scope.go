package enforcer

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/match"
)

// scope is the requests that a rule is for. It names its sites, because a trial and a pause have sites of their own.
type scope struct{ sites, routes, methods []string }

func (p *policy) newScope(sites, routes, methods []string) (scope, error) {
	return scope{slices.Clone(sites), slices.Clone(routes), slices.Clone(methods)}, cmp.Or(p.checkSites(sites), checkRoutes(routes), checkMethods(methods...))
}

func (p *policy) checkSites(names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(p.sites, func(s site) bool { return s.name == name }) {
			return fmt.Errorf("no site is named %.80q", name)
		}
	}
	return nil
}

func checkMethods(methods ...string) error {
	for _, method := range methods {
		if !httpguts.ValidHeaderFieldName(method) {
			return fmt.Errorf("%.40q is not a method", method)
		}
	}
	return nil
}

func checkRoutes(routes []string) error {
	if len(routes) > maxRoutes {
		return fmt.Errorf("has more than %d routes", maxRoutes)
	}
	for _, route := range routes {
		if err := classify.CheckPattern(route); err != nil {
			return err
		}
	}
	return nil
}

// fits takes a reading of the request's path.
func (s *scope) fits(q *request, path string) bool {
	return (len(s.sites) == 0 || slices.Contains(s.sites, q.site.name)) && hasMethod(s.methods, q.event.Method) &&
		(len(s.routes) == 0 || onAnyRoute(s.routes, path))
}

func onAnyRoute(routes []string, path string) bool {
	return slices.ContainsFunc(routes, func(route string) bool { return classify.MatchPattern(route, path) })
}

// firstRoute gives the place of the first pattern that either reading of the path fits, or -1.
func firstRoute(patterns []string, m *match.Request) int {
	literal, resolved := m.Readings()
	return slices.IndexFunc(patterns, func(pattern string) bool {
		return classify.MatchPattern(pattern, resolved) || literal != resolved && classify.MatchPattern(pattern, literal)
	})
}

// isMethod lets GET cover HEAD, which makes most servers do the same work.
func isMethod(want, got string) bool {
	return strings.EqualFold(want, got) || got == http.MethodHead && strings.EqualFold(want, http.MethodGet)
}

// hasMethod takes an empty filter to fit every method.
func hasMethod(filter []string, method string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(want string) bool { return isMethod(want, method) })
}
