package enforcer_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/actions/store/redisstore"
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

// A service that reports its requests to a running levee, and follows that levee's decisions in Redis.
func Example_followingLevee() {
	const redisURL = "redis://127.0.0.1:6379"
	gate, err := enforcer.New(enforcer.Options{
		Secret: []byte(os.Getenv("LEVEE_SECRET")),
		Policy: enforcer.Policy{Enforce: schemas.Ban, Contact: "help@example.com"},
		Events: enforcer.SendTo("http://127.0.0.1:9751/", os.Getenv("LEVEE_INGEST_TOKEN"), nil),
		Redis:  enforcer.Redis{URL: redisURL},
	})
	if err != nil {
		log.Fatal(err)
	}
	follower, err := redisstore.NewFollower(redisstore.Options{URL: redisURL}, gate)
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()
	follower.Announce("shop-1", "middleware") // Lists it in levee status, and in the answer to an order.
	go follower.Run(context.Background())
	log.Print(http.ListenAndServe("127.0.0.1:8080", gate.Middleware(http.HandlerFunc(site))))
}
