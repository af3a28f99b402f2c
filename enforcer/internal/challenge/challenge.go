// Package challenge asks a browser for a proof of work, a timed wait or a CAPTCHA, and gives it a pass in return.
// It also draws the pages that refuse a person. Everything is safe for concurrent use, and reads no clock.
//
// For a request that meets a challenge decision, the gate does this:
//
//	if pass, ok := c.Pass(header, site, now); ok && !voided(pass) && c.Spend(pass, client, now) == Good {
//		// let it through
//	} else if Eligible(method, target, header) {
//		c.Puzzle(w, Visit{...}, now)
//	} else {
//		// a reduced allowance, then 429
//	}
//
// It hands each request whose path [Handles] accepts to [Challenger.Answer].
package challenge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/schemas"
)

// The defaults of [Options].
const (
	DefaultWork          = 400_000
	DefaultPassLifetime  = time.Hour
	DefaultPassBudget    = 3000
	DefaultPassAddresses = 8
)

const (
	minWork, maxWork = 1000, 100_000_000
	maxPassLifetime  = 24 * time.Hour
	maxPassBudget    = 1_000_000_000
	maxPassAddresses = 64
	maxContactBytes  = 300
	maxRetired       = 8
)

// Options configure a [Challenger]. Only Secret is required.
type Options struct {
	// Secret signs challenges and passes. Those signed with a Retired one stay valid.
	Secret  []byte
	Retired [][]byte
	// Contact is shown on every page: a mail address, an http(s) URL or any text.
	Contact string
	// Work is the mean number of hashes for a first offence. It doubles with each further strike, three times at most.
	Work int
	// PassLifetime, PassBudget (requests) and PassAddresses (IPv4 addresses and IPv6 /64s) bound a pass.
	PassLifetime  time.Duration
	PassBudget    int
	PassAddresses int
	// Captcha, if it names a provider, replaces the proof of work.
	Captcha Captcha
	// Claims makes single use hold across gates. Without it each gate remembers only the answers that it took.
	Claims Claims
	// Limiter counts the budgets of passes. Give the one that gates reconcile, or each gate allows a whole budget.
	Limiter *limit.Limiter
}

// Claims is a memory of answered challenges that gates share.
type Claims interface {
	// Claim reports whether this is the first call with the id, and remembers it for the given time.
	Claim(ctx context.Context, id string, keep time.Duration) (first bool, err error)
}

// Visit is a request that is to be given a puzzle. Behind an auth hook it describes the original request.
type Visit struct {
	Client netip.Addr
	// Site is the only site on which the pass will hold.
	Site string
	// Target is the path and query as they were sent.
	Target string
	// Secure says that the browser uses https. When in doubt, leave it false.
	Secure bool
	// Decision is the one that the request met. Its strike sets the difficulty. It may be nil.
	Decision *schemas.Decision
	// Reference is shown on the page.
	Reference string
}

// Challenger issues challenges, takes their answers and checks passes.
type Challenger struct {
	options  Options
	tickets  *signer
	passes   *signer
	answered *answered
	ledger   *ledger
	// provider is nil without a CAPTCHA.
	provider *provider
	pages    *pages
}

// New checks the options. It starts no goroutine.
func New(o Options) (*Challenger, error) {
	o.Work = cmp.Or(o.Work, DefaultWork)
	o.PassLifetime = cmp.Or(o.PassLifetime, DefaultPassLifetime)
	o.PassBudget = cmp.Or(o.PassBudget, DefaultPassBudget)
	o.PassAddresses = cmp.Or(o.PassAddresses, DefaultPassAddresses)
	err := errors.Join(
		within("the challenge's work", o.Work, minWork, maxWork),
		within("a pass's lifetime", o.PassLifetime, time.Minute, maxPassLifetime),
		within("a pass's budget", o.PassBudget, 1, maxPassBudget),
		within("a pass's number of addresses", o.PassAddresses, 2, maxPassAddresses),
		within("the contact's length", len(o.Contact), 0, maxContactBytes),
		within("the number of retired secrets", len(o.Retired), 0, maxRetired),
	)
	if err != nil {
		return nil, err
	}
	c := &Challenger{options: o, answered: newAnswered(o.Claims), ledger: newLedger(&o)}
	secrets := append([][]byte{o.Secret}, o.Retired...)
	if c.tickets, err = newSigner("levee challenge", secrets); err != nil {
		return nil, err
	}
	if c.passes, err = newSigner("levee pass", secrets); err != nil {
		return nil, err
	}
	if c.provider, err = newProvider(o.Captcha); err != nil {
		return nil, err
	}
	if c.pages, err = newPages(o.Contact, c.provider); err != nil {
		return nil, err
	}
	return c, nil
}

func within[T cmp.Ordered](name string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %v, but must be from %v to %v", name, value, least, most)
	}
	return nil
}
