package admin

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/breakerstore"
	"github.com/levee/levee/internal/control"
)

type breakersBackend interface {
	// Breakers gives this levee's own, and those that other gates share through Redis.
	Breakers(ctx context.Context) ([]Breaker, error)
	// OrderBreaker waits for no core, and only briefly for Redis.
	OrderBreaker(ctx context.Context, order CheckedBreaker) (BreakerReceipt, error)
}

// Breaker describes a circuit breaker.
type Breaker struct {
	Name  string               `json:"name"`
	State control.BreakerState `json:"state"`
	// Since is when it last closed or ceased to be closed.
	Since time.Time `json:"since,omitzero"`
	// Cause is "failures" or "latency", and empty if it is closed or an order opened it.
	Cause string `json:"cause,omitempty"`
	// Unused says that no gate has the breaker any more, so that only its order is left and nothing is refused.
	Unused bool `json:"unused,omitempty"`
	// Clients is how many it holds back when it has heard from no others.
	Clients int `json:"clients,omitempty"`
	// Forced is the order that holds it open or closed.
	Forced *control.BreakerOrder `json:"forced,omitempty"`
	// Here is nil unless this levee's own gate has the breaker.
	Here *BreakerCounts `json:"here,omitempty"`
}

// BreakerCounts are those of enforcer.BreakerStats.
type BreakerCounts struct {
	Concurrency     int    `json:"concurrency,omitempty"`
	Opens           uint64 `json:"opens"`
	Refused         uint64 `json:"refused"`
	WouldRefuse     uint64 `json:"would_refuse"`
	SubjectsOpen    int    `json:"subjects_open"`
	SubjectsRefused uint64 `json:"subjects_refused"`
	Shared          bool   `json:"shared"`
}

// Standing gives the state in words.
func (b *Breaker) Standing() string {
	text := strings.ReplaceAll(string(b.State), "_", " ")
	switch {
	case b.Unused:
		return "at no gate, with a leftover order to be " + text
	case b.Forced != nil:
		return "forced " + text
	case b.Clients > 0:
		return text + " for " + english.Plural(b.Clients, "client", "")
	}
	return text
}

// BreakerVerb is what an order does to a breaker.
type BreakerVerb string

// The orders on a breaker.
const (
	OpenBreaker  BreakerVerb = "open"
	CloseBreaker BreakerVerb = "close"
	ResetBreaker BreakerVerb = "reset"
)

// BreakerOrder is the body of an order on a breaker.
type BreakerOrder struct {
	Name string `json:"name"`
	// For is a duration such as 30m. A forced state without one lasts until the next order.
	For    string `json:"for,omitempty"`
	Author string `json:"author,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// CheckedBreaker is a [BreakerOrder] that has been read. Force is empty for a reset.
type CheckedBreaker struct {
	Terms
	Name  string
	Force control.BreakerState
}

// Check reads an order, and names its first mistake.
func (o BreakerOrder) Check(verb BreakerVerb) (checked CheckedBreaker, err error) {
	forces := map[BreakerVerb]control.BreakerState{OpenBreaker: control.BreakerOpen, CloseBreaker: control.BreakerClosed}
	switch checked.Name, checked.Force = strings.TrimSpace(o.Name), forces[verb]; {
	case checked.Force == "" && verb != ResetBreaker:
		return checked, Errorf(http.StatusBadRequest, "a breaker can be told to open, close or reset, and not %.40q", verb)
	case checked.Name == "":
		return checked, Errorf(http.StatusBadRequest, "the order names no breaker")
	case verb == ResetBreaker && o.For != "":
		return checked, Errorf(http.StatusBadRequest, "a reset has no length")
	}
	checked.Terms, err = checkTerms("", o.For, o.Author, o.Reason)
	return checked, err
}

// BreakerReceipt says how far an order on a breaker has come.
type BreakerReceipt struct {
	Order control.BreakerOrder `json:"order"`
	// Here says that this levee's own gate obeys it, and Shared that it is in Redis, where other gates look five times a second.
	Here   bool `json:"here"`
	Shared bool `json:"shared"`
	// Unused says that it only ended an order on a breaker that no gate has.
	Unused bool `json:"unused,omitempty"`
	// Problems are sentences on what did not work.
	Problems []string `json:"problems,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

func breakerRoutes(b breakersBackend) []route {
	order := func(verb BreakerVerb, summary string) route {
		return post("breakers/"+string(verb), summary, func(ctx context.Context, by access.Operator, given BreakerOrder) (BreakerReceipt, error) {
			given.Author = by.Author(given.Author)
			checked, err := given.Check(verb)
			if err != nil {
				return BreakerReceipt{}, err
			}
			return b.OrderBreaker(ctx, checked)
		}, func(_ BreakerOrder, receipt BreakerReceipt) string { return breakerstore.Describe(&receipt.Order) })
	}
	return []route{
		get("breakers", "List the circuit breakers.", func(ctx context.Context, _ url.Values) ([]Breaker, error) { return b.Breakers(ctx) }),
		order(OpenBreaker, "Hold a circuit breaker open at all gates."),
		order(CloseBreaker, "Hold a circuit breaker closed at all gates."),
		order(ResetBreaker, "End any order on a circuit breaker, and have it begin again closed."),
	}
}

// Breakers lists the circuit breakers.
func (c *Client) Breakers(ctx context.Context) ([]Breaker, error) {
	return call[[]Breaker](ctx, c, http.MethodGet, "breakers", nil, nil)
}

// OrderBreaker forces or resets a circuit breaker.
func (c *Client) OrderBreaker(ctx context.Context, verb BreakerVerb, order BreakerOrder) (BreakerReceipt, error) {
	return submit[BreakerReceipt](ctx, c, "breakers/"+string(verb), order)
}

// breakers leaves other gates' breakers to those gates, so that every label comes from the config.
func (m emitter) breakers(breakers []Breaker) {
	for _, b := range breakers {
		if b.Here == nil {
			continue
		}
		emit := func(name, help string, value float64) { m.emit("gate_breaker_"+name, help, value, "breaker", b.Name) }
		for _, state := range [...]control.BreakerState{control.BreakerClosed, control.BreakerOpen, control.BreakerHalfOpen, control.BreakerRamping} {
			m.emit("gate_breaker_state", "1 for the state that a circuit breaker is in.", oneIf(b.State == state), "breaker", b.Name, "state", string(state))
		}
		emit("forced", "1 while a person holds it open or closed.", oneIf(b.Forced != nil))
		emit("shared", "1 while it is shared through Redis.", oneIf(b.Here.Shared))
		emit("opens_total", "Times that it ceased to be closed.", float64(b.Here.Opens))
		emit("refused_total", "Requests that it refused.", float64(b.Here.Refused))
		emit("unenforced_total", "Requests that passed it only because nothing was enforced.", float64(b.Here.WouldRefuse))
		emit("subjects_open", "Clients whose own breakers are not closed.", float64(b.Here.SubjectsOpen))
		emit("subjects_refused_total", "Requests that clients' own breakers refused.", float64(b.Here.SubjectsRefused))
	}
}
