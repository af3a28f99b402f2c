package follower_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/follower"
	"github.com/levee/levee/schemas"
)

// A service that reports its requests to a running levee, and carries out that levee's decisions.
func Example() {
	ctx, mux := context.Background(), http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "Hello") })

	redis := enforcer.Redis{URL: os.Getenv("REDIS_URL")}
	gate, err := enforcer.New(enforcer.Options{
		Secret: []byte(os.Getenv("GATE_SECRET")), // levee's gate.secret
		Policy: enforcer.Policy{Enforce: schemas.Ban, Contact: "help@example.com"},
		Events: enforcer.SendTo(os.Getenv("SOURCE_URL"), os.Getenv("SOURCE_TOKEN"), nil), // an HTTP source
		Redis:  redis,                                                                    // shares quotas
	})
	if err != nil {
		log.Fatal(err)
	}
	decisions, err := follower.New(gate, follower.Options{Redis: redis, Name: "shop-1"})
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()
	go decisions.Run(ctx)
	log.Print(http.ListenAndServe("127.0.0.1:8080", gate.Middleware(mux)))
}

// bans is a sink for a service without HTTP.
type bans struct {
	mu   sync.Mutex
	byID map[string]*schemas.Decision
}

func (b *bans) Reset(decisions []*schemas.Decision) {
	fresh := &bans{byID: map[string]*schemas.Decision{}}
	for _, d := range decisions {
		fresh.Put(d)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.byID = fresh.byID
}

func (b *bans) Put(d *schemas.Decision) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if delete(b.byID, d.ID); d.Action == schemas.Ban && !d.Observed {
		b.byID[d.ID] = d
	}
}

func (b *bans) Lift(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.byID, id)
}

func (b *bans) inForce(now time.Time) (subjects []schemas.Subject) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, d := range b.byID {
		if d.InForce(now) {
			subjects = append(subjects, d.Subject)
		} else if !now.Before(d.Expires) {
			delete(b.byID, id)
		}
	}
	return subjects
}

// A program that keeps the decisions itself.
func ExampleSink() {
	sink := &bans{byID: map[string]*schemas.Decision{}}
	decisions, err := follower.New(sink, follower.Options{Redis: enforcer.Redis{URL: os.Getenv("REDIS_URL")}})
	if err != nil {
		log.Fatal(err)
	}
	go decisions.Run(context.Background())
	for now := range time.Tick(time.Second) {
		fmt.Println(decisions.Status().InSync, sink.inForce(now))
	}
}
