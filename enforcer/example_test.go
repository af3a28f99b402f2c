package enforcer_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/schemas"
)

func site(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "Hello") }

// A quota and a ban, with no other service.
func Example() {
	gate, err := enforcer.New(enforcer.Options{
		Secret: []byte("make one with: openssl rand -hex 32"),
		Policy: enforcer.Policy{
			Enforce: schemas.Ban,
			Quotas:  []enforcer.Quota{{Name: "login", Routes: []string{"/login"}, Limit: 2, Per: time.Hour}},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()
	handler := gate.Middleware(http.HandlerFunc(site))
	get := func(path string) int {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil)) // from 192.0.2.1
		return answer.Code
	}

	fmt.Println(get("/login"), get("/login"), get("/login"), get("/"))
	gate.Put(&schemas.Decision{
		ID: "by-hand", Site: schemas.AllSites, Subject: schemas.AddressSubject(netip.MustParseAddr("192.0.2.1")),
		Action: schemas.Ban, Expires: time.Now().Add(time.Hour),
	})
	fmt.Println(get("/"))
	// Output:
	// 200 200 429 200
	// 403
}
