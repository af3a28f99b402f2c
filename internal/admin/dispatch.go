package admin

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/access"
)

// API answers the routes for operators who have proved who they are.
type API struct {
	backend Backend
	// routes are by path, and then by method.
	routes map[string]map[string]route
}

// NewAPI makes the API of a backend.
func NewAPI(backend Backend) *API {
	a := &API{backend: backend, routes: map[string]map[string]route{}}
	for _, r := range routes(backend) {
		if a.routes[apiPrefix+r.name] == nil {
			a.routes[apiPrefix+r.name] = map[string]route{}
		}
		a.routes[apiPrefix+r.name][r.method] = r
	}
	return a
}

func (a *API) serve(w http.ResponseWriter, r *http.Request, by access.Operator) {
	w.Header().Set(releaseHeader, Version())
	found, err := a.find(w, r, by)
	if err != nil {
		writeError(w, err)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), found.maxTime)
	defer cancel()
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(found.maxTime + sendTime)) // A call in process has none.
	r = r.WithContext(ctx)
	r.Body = http.MaxBytesReader(w, r.Body, found.maxBody)
	changed, err := found.serve(w, r, &by)
	if err != nil {
		writeError(w, err)
	}
	// An order that could not be saved, or whose answer came too late, may hold all the same.
	if status := StatusOf(err); err != nil && found.method == http.MethodPost && (status == 0 || status >= http.StatusInternalServerError) {
		changed = "It failed, and may have taken effect in part."
	}
	if changed != "" {
		a.backend.RecordOperation(ctx, by, found.name, changed)
	}
}

func (a *API) find(w http.ResponseWriter, r *http.Request, by access.Operator) (route, error) {
	methods := a.routes[r.URL.Path]
	found, ok := methods[r.Method]
	switch {
	case methods == nil:
		return found, Errorf(http.StatusNotFound, "there is no such route; %sopenapi.json lists them", apiPrefix)
	case !ok:
		for method := range methods {
			w.Header().Add("Allow", method)
		}
		return found, Errorf(http.StatusMethodNotAllowed, "this route takes %s", strings.Join(w.Header().Values("Allow"), " or "))
	case !by.Role.Covers(found.role):
		return found, Errorf(http.StatusForbidden, "%s needs the role %s, and %s is a %s", found.name, found.role, by.Name, by.Role)
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return found, Errorf(http.StatusBadRequest, "the query cannot be read: %.200s", err)
	}
	for name := range query {
		if !slices.ContainsFunc(found.params, func(p param) bool { return p.name == name }) {
			return found, Errorf(http.StatusBadRequest, "%s has no parameter %.40q", found.name, name)
		}
	}
	return found, nil
}

// releaseHeader lets a client explain why a route, parameter or key is unknown.
const releaseHeader = "Levee-Release"
