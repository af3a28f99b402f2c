package enforcer

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/levee/levee/enforcer/internal/token"
	"github.com/levee/levee/schemas"
)

// tier picks a quota's limit.
type tier uint8

const (
	anonymous tier = iota
	signedIn
	enterprise
	trusted
)

func (p *policy) useIdentity(from Identity) error {
	id := &p.identity
	*id = from
	id.JWT.Secret, id.JWT.PublicKey = slices.Clone(from.JWT.Secret), slices.Clone(from.JWT.PublicKey)
	id.EnterpriseTiers, id.TrustedTiers = orOnly(from.EnterpriseTiers, "enterprise"), orOnly(from.TrustedTiers, "trusted")
	for _, name := range [...]*string{&id.Headers.User, &id.Headers.Device, &id.Headers.Tenant, &id.Headers.Tier, &id.Headers.ClientVersion, &id.MessageTypeHeader} {
		if *name != "" && !httpguts.ValidHeaderFieldName(*name) {
			return fmt.Errorf("identity: %.80q is not the name of a header", *name)
		}
		*name = http.CanonicalHeaderKey(*name)
	}
	return id.Fingerprint.check()
}

// identify reads the headers only if the peer vouches for them, and a token from anyone.
func (p *policy) identify(q *request, vouched bool) {
	e, id := &q.event, &p.identity
	if q.vouched = vouched; vouched {
		names := &id.Headers
		e.User, e.Device, e.Tenant = vouchedFor(q.header, names.User), vouchedFor(q.header, names.Device), vouchedFor(q.header, names.Tenant)
		e.Tier, q.version = vouchedFor(q.header, names.Tier), vouchedFor(q.header, names.ClientVersion)
		e.MessageType = vouchedFor(q.header, id.MessageTypeHeader)
	}
	if bearer := p.bearer(q); bearer != nil {
		e.User, e.Device, e.Tenant = cmp.Or(bearer.User, e.User), cmp.Or(bearer.Device, e.Device), cmp.Or(bearer.Tenant, e.Tenant)
		e.Tier, q.version = cmp.Or(bearer.Tier, e.Tier), cmp.Or(bearer.ClientVersion, q.version)
	}
	e.Authenticated = e.User != "" || e.Device != "" || e.Tenant != "" || e.Tier != ""
	q.tier = id.tierOf(e)
}

func (id *Identity) tierOf(e *schemas.Event) tier {
	switch {
	case e.Tier != "" && slices.Contains(id.TrustedTiers, e.Tier):
		return trusted
	case e.Tier != "" && slices.Contains(id.EnterpriseTiers, e.Tier):
		return enterprise
	case e.User != "" || e.Tenant != "":
		return signedIn
	}
	return anonymous
}

func vouchedFor(header http.Header, name string) string {
	if name == "" {
		return ""
	}
	if value := last(header, name); len(value) <= token.MaxValueBytes {
		return value
	}
	return ""
}

func (p *policy) bearer(q *request) *token.Identity {
	if p.tokens == nil {
		return nil
	}
	if scheme, text, _ := strings.Cut(first(q.header, "Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		if bearer := p.tokens.Verify(strings.TrimSpace(text), q.now); bearer != nil {
			return bearer
		}
	}
	if name := p.identity.JWT.Cookie; name != "" {
		if cookie, err := (&http.Request{Header: q.header}).Cookie(name); err == nil {
			return p.tokens.Verify(cookie.Value, q.now)
		}
	}
	return nil
}
