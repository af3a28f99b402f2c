// Package token reads an identity from a verified JWT. Verifying never waits for the network.
package token

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/json"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/levee/levee/internal/wake"
)

const (
	maxTokenBytes = 8 << 10
	// MaxValueBytes bounds each part of an identity. A longer one is ignored.
	MaxValueBytes = 256
	// leeway allows for clocks that differ.
	leeway     = 30 * time.Second
	cacheSlots = 1 << 17
	// maxKeysTried bounds the work for a token that names no key.
	maxKeysTried = 4
)

// Identity is what a token says of its bearer, or the names of the claims that say it.
type Identity struct{ User, Device, Tenant, Tier, ClientVersion string }

// Options name exactly one source of keys.
type Options struct {
	Secret, PEM       []byte
	JWKSFile, JWKSURL string
	// Issuer and Audience, if set, must be the token's.
	Issuer, Audience string
	// Claims are names, or dotted paths into nested claims.
	Claims Identity
	// Failed hears why keys could not be refreshed.
	Failed func(error)
}

// Verifier is safe for concurrent use.
type Verifier struct {
	options Options
	keys    atomic.Pointer[keySet]
	// cache holds only tokens that verified, so forgeries cannot displace them.
	cache []atomic.Pointer[verified]
	// unknownKey asks for an early refresh.
	unknownKey chan struct{}
	stop       context.CancelFunc
	done       chan struct{}
}

type verified struct {
	digest      [sha256.Size]byte
	keys        *keySet
	from, until time.Time
	identity    Identity
}

// New reads keys that are at hand, and starts to fetch those at a URL. Until they come, no token verifies.
func New(o Options) (*Verifier, error) {
	keys, err := firstKeys(&o)
	if err != nil {
		return nil, err
	}
	if o.JWKSURL != "" && (o.Issuer == "" || o.Audience == "") {
		return nil, errors.New("keys from a URL need an issuer and an audience, since a provider signs for all its customers")
	}
	ctx, stop := context.WithCancel(context.Background())
	v := &Verifier{
		options: o, cache: make([]atomic.Pointer[verified], cacheSlots),
		unknownKey: make(chan struct{}, 1), stop: stop, done: make(chan struct{}),
	}
	v.keys.Store(keys)
	go v.keepFresh(ctx)
	return v, nil
}

// Close stops refreshing keys.
func (v *Verifier) Close() {
	v.stop()
	<-v.done
}

// Verify gives the identity in a token that is signed, meant for us and current, and otherwise nil.
func (v *Verifier) Verify(token string, now time.Time) *Identity {
	if len(token) > maxTokenBytes || strings.Count(token, ".") != 2 {
		return nil
	}
	digest, keys := sha256.Sum256([]byte(token)), v.keys.Load()
	slot := &v.cache[binary.LittleEndian.Uint64(digest[:])%cacheSlots]
	known := slot.Load()
	if known == nil || known.digest != digest || known.keys != keys {
		if known = v.check(token, keys); known == nil {
			return nil
		}
		known.digest = digest
		slot.Store(known)
	}
	if now.Before(known.from) || !now.Before(known.until) {
		return nil
	}
	return &known.identity
}

func (v *Verifier) check(token string, keys *keySet) *verified {
	payload := v.payloadOf(token, keys)
	var registered jwt.Claims
	var all map[string]json.RawMessage
	if json.Unmarshal(payload, &registered) != nil || json.Unmarshal(payload, &all) != nil {
		return nil
	}
	o := &v.options
	if registered.Expiry == nil || o.Issuer != "" && registered.Issuer != o.Issuer || o.Audience != "" && !registered.Audience.Contains(o.Audience) {
		return nil
	}
	return &verified{
		keys: keys, from: registered.NotBefore.Time().Add(-leeway), until: registered.Expiry.Time().Add(leeway),
		identity: Identity{
			User: claim(all, o.Claims.User), Device: claim(all, o.Claims.Device), Tenant: claim(all, o.Claims.Tenant),
			Tier: claim(all, o.Claims.Tier), ClientVersion: claim(all, o.Claims.ClientVersion),
		},
	}
}

// payloadOf gives nil unless one of the keys signed the token.
func (v *Verifier) payloadOf(token string, keys *keySet) []byte {
	signed, err := jose.ParseSignedCompact(token, keys.algorithms)
	if err != nil {
		return nil
	}
	header, tried := &signed.Signatures[0].Header, 0
	for i := range keys.keys {
		key := &keys.keys[i]
		if key.KeyID != "" && header.KeyID != "" && key.KeyID != header.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if payload, err := signed.Verify(key.Key); err == nil {
			return payload
		}
		if tried++; tried == maxKeysTried {
			return nil
		}
	}
	if tried == 0 {
		wake.Nudge(v.unknownKey)
	}
	return nil
}

// claim gives a text or a whole number. A name is tried whole first, since it may be a URL.
func claim(claims map[string]json.RawMessage, name string) string {
	raw, found := claims[name]
	if outer, inner, nested := strings.Cut(name, "."); !found && nested {
		var within map[string]json.RawMessage
		if json.Unmarshal(claims[outer], &within) != nil {
			return ""
		}
		return claim(within, inner)
	}
	if name == "" || !found {
		return ""
	}
	if _, err := strconv.ParseUint(string(raw), 10, 64); err == nil {
		return string(raw)
	}
	var text string
	if json.Unmarshal(raw, &text) != nil || len(text) > MaxValueBytes {
		return ""
	}
	return text
}
