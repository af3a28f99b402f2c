package enforcer

import (
	"cmp"
	"fmt"
	"slices"

	"golang.org/x/net/http/httpguts"

	"github.com/levee/levee/internal/classify"
)

// scope is the requests that a rule is for. It names its sites, because a trial and a pause have sites of their own.
type scope struct{ sites, routes, methods []string }

func (p *policy) newScope(sites, routes, methods []string) (scope, error) {
	for _, method := range methods {
		if !httpguts.ValidHeaderFieldName(method) {
			return scope{}, fmt.Errorf("%.40q is not a method", method)
		}
	}
	return scope{slices.Clone(sites), slices.Clone(routes), slices.Clone(methods)}, cmp.Or(p.checkSites(sites), checkRoutes(routes))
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
	return (len(s.sites) == 0 || slices.Contains(s.sites, q.site.name)) &&
		(len(s.methods) == 0 || slices.ContainsFunc(s.methods, func(want string) bool { return isMethod(want, q.event.Method) })) &&
		(len(s.routes) == 0 || onAnyRoute(s.routes, path))
}

func onAnyRoute(routes []string, path string) bool {
	return slices.ContainsFunc(routes, func(route string) bool { return classify.MatchPattern(route, path) })
}
