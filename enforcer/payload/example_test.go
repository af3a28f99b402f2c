package payload_test

import (
	"fmt"
	"log"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/enforcer/payload"
)

// A checker goes into [enforcer.WebSockets]. It can also be called directly, as in the tests of your rules.
func Example() {
	checker, err := payload.New(payload.Options{Rules: []payload.Rule{
		{Name: "own-rooms", Types: []string{"join"}, Require: `message.room.startsWith(tenant + "/")`},
	}})
	if err != nil {
		log.Fatal(err)
	}
	policy := enforcer.Policy{WebSockets: enforcer.WebSockets{Routes: []string{"/signal"}, Types: []string{"join"}, Checker: checker}}

	for _, text := range []string{`{"room":"acme/1"}`, `{"room":"other/1"}`} {
		fmt.Println(policy.WebSockets.Checker.CheckMessage(enforcer.Message{Type: "join", Tenant: "acme", Data: []byte(text)}))
	}
	// Output:
	// <nil>
	// rule: own-rooms
}
