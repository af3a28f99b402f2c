package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/jsonforms"
)

// serveAs sends a request with a named token.
func serveAs(t *testing.T, backend Backend, role access.Role, method, path, body string) *httptest.ResponseRecorder {
	file := filepath.Join(t.TempDir(), access.AccountsFile)
	held, text := access.NewToken(access.Holder{Name: "robot", Role: role}, time.Time{})
	if err := access.EditAccounts(t.Context(), file, func(a *access.Accounts) error { a.Tokens = []access.Token{held}; return nil }); err != nil {
		t.Fatal(err)
	}
	request := httptest.NewRequest(method, apiPrefix+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+text)
	request.Header.Set(authorHeader, "ann")
	response := httptest.NewRecorder()
	NewAPI(backend).Handler(access.NewGuard(file, nil, time.Now), http.NotFoundHandler()).ServeHTTP(response, request)
	return response
}

func TestAViewerChangesNothing(t *testing.T) {
	harmless := []string{"console/link"}
	backend := &recorder{}
	for _, r := range routes(backend) {
		if r.method == http.MethodGet || slices.Contains(harmless, r.name) {
			continue
		}
		if response := serveAs(t, backend, access.Viewer, r.method, r.name, "{}"); response.Code != http.StatusForbidden {
			t.Errorf("%s: %d %s", r.name, response.Code, response.Body)
		}
	}
	if response := serveAs(t, backend, access.Viewer, http.MethodGet, "status", ""); response.Code != http.StatusOK {
		t.Errorf("status: %d %s", response.Code, response.Body)
	}
}

func TestAPeerReadsOnlyTheExport(t *testing.T) {
	backend := &recorder{}
	for _, r := range routes(backend) {
		// A form that does not exist is refused by the route itself, before it asks the backend.
		want := http.StatusForbidden
		if r.name == "feeds/export" {
			want = http.StatusBadRequest
		}
		if response := serveAs(t, backend, access.Peer, r.method, r.name+"?form=none", "{}"); response.Code != want {
			t.Errorf("%s: %d %s", r.name, response.Code, response.Body)
		}
	}
}

func TestANamedTokenCannotSignForAnother(t *testing.T) {
	backend := &recorder{}
	const order = `{"subject":"203.0.113.7","author":"ann","reason":"private"}`
	serveAs(t, backend, access.Admin, http.MethodPost, "unban", order)
	serve(backend, http.MethodPost, apiPrefix+"unban", "Bearer "+token, order)
	for i, want := range []string{"robot", "ann"} {
		line := backend.operations[i]
		if backend.orders[i].Author != want || !strings.HasPrefix(line, want+" unban: ") || strings.Contains(line, "203") || strings.Contains(line, "private") {
			t.Errorf("%+v is logged as %q", backend.orders[i], line)
		}
	}
}

func TestRequestsThatFitNoRoute(t *testing.T) {
	for line, want := range map[string]string{
		"GET nothing":             "404 openapi.json lists them",
		"GET ban":                 "405 takes POST",
		"GET explain?subjet=x":    `400 no parameter \"subjet\"`,
		"GET explain?subject=%zz": "400 query cannot be read",
		"GET operations?limit=0":  "400 from 1 to 1000",
	} {
		method, path, _ := strings.Cut(line, " ")
		status, cause, _ := strings.Cut(want, " ")
		response := serve(&recorder{}, method, apiPrefix+path, "Bearer "+token, "")
		if fmt.Sprint(response.Code) != status || !strings.Contains(response.Body.String(), cause) {
			t.Errorf("%s: %d %s", line, response.Code, response.Body)
		}
	}
}

// fill sets every part of a value that JSON shows, but for the kinds whose text has rules of its own.
func fill(v reflect.Value, depth int) {
	if form := jsonforms.Schemas()[v.Type()]; form != nil {
		samples := slices.Concat(form.Enum, []any{"203.0.113.7", "203.0.0.0/16"})
		_ = slices.ContainsFunc(samples, func(sample any) bool {
			encoded, _ := json.Marshal(sample)
			return json.Unmarshal(encoded, v.Addr().Interface()) == nil
		})
		return
	}
	switch {
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() || field.Anonymous {
				fill(value, depth)
			}
		}
	case depth == 0 || !v.CanSet():
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), depth-1)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), depth-1)
	case v.Kind() == reflect.String:
		v.SetString("text")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(1)
	case v.CanFloat():
		v.SetFloat(0.5)
	}
}

func TestTheDescriptionFitsEveryAnswer(t *testing.T) {
	served := serve(&recorder{}, http.MethodGet, apiPrefix+"openapi.json", "Bearer "+token, "").Body.String()
	var description struct {
		Components struct{ Schemas map[string]*jsonschema.Schema }
		Paths      map[string]map[string]struct {
			Responses map[string]struct {
				Content map[string]struct{ Schema *jsonschema.Schema }
			}
		}
	}
	if err := json.Unmarshal([]byte(strings.ReplaceAll(served, "#/components/schemas/", "#/$defs/")), &description); err != nil {
		t.Fatal(err)
	}
	for _, schema := range description.Components.Schemas {
		schema.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}} // A field that is not described must fail.
	}
	for _, r := range routes(&recorder{}) {
		schema := description.Paths["/"+r.name][strings.ToLower(r.method)].Responses["200"].Content[r.mediaType].Schema
		if schema == nil || r.summary == "" {
			t.Fatalf("%s is not described", r.name)
		}
		if r.response == nil {
			continue
		}
		schema.Defs = description.Components.Schemas
		resolved, err := schema.Resolve(nil)
		if err != nil {
			t.Fatal(err)
		}
		answer := reflect.New(r.response)
		fill(answer.Elem(), 5)
		var decoded any
		encoded, err := json.Marshal(answer.Interface())
		if err != nil || json.Unmarshal(encoded, &decoded) != nil {
			t.Fatalf("%s: %v", r.name, err)
		}
		if err := resolved.Validate(decoded); err != nil {
			t.Errorf("%s: %.600s", r.name, err)
		}
	}
}
