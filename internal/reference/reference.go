// Package reference makes and reads the short code that a refusal shows, such as 7K2M-Q9XD-41BV.
//
// A reference is stateless: it is the sender and the start of the decision's id, encrypted with a key derived from
// the deployment's secret. It has 12 characters for an IPv4 sender and 19 for an IPv6 /64.
package reference

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/levee/levee/schemas"
)

// The errors of [Codec.Read].
var (
	ErrMalformed = errors.New("not a reference, which has 12 or 19 letters and digits")
	ErrMistyped  = errors.New("the reference is mistyped, or was made with another secret")
)

// A cause up to 0xffff is the start of a decision's id. The values above those of feeds are unused, and are the check
// against typos: a wrong character scrambles the whole block.
const (
	causeQuota     = 1 << 16
	causeUnnamed   = causeQuota + 1
	causeFirstFeed = causeUnnamed + 1
	decisionChars  = 4
)

// Refusal is what a reference stands for.
type Refusal struct {
	// Sender is an IPv4 address or an IPv6 /64. It is zero if the gate knew no address.
	Sender schemas.Subject
	// Decision is the first four hex digits of the decision's id. It is empty for a quota, and for an id that is not hex.
	Decision string
	// Quota says that no decision refused the request.
	Quota bool
	// feed is the cause, if that stands for a feed.
	feed uint64
}

// Codec is safe for concurrent use.
type Codec struct{ keys []cipher.Block }

// New gives a codec that writes with the secret, and also reads what the retired ones wrote.
func New(secret []byte, retired ...[]byte) (*Codec, error) {
	c := &Codec{}
	for _, s := range append([][]byte{secret}, retired...) {
		if len(s) == 0 {
			return nil, errors.New("a secret for references is empty")
		}
		// The label is the format's version.
		key, err := hkdf.Key(sha256.New, s, nil, "levee reference 1", 16)
		if err != nil {
			return nil, fmt.Errorf("deriving the key for references: %w", err)
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, fmt.Errorf("deriving the key for references: %w", err)
		}
		c.keys = append(c.keys, block)
	}
	return c, nil
}

// Make gives the reference for a sender whom a decision refused. An empty id means that a quota did.
func (c *Codec) Make(sender netip.Addr, decisionID string) string {
	shape, address := ipv4, uint64(0)
	if sender = sender.Unmap(); sender.IsValid() {
		raw := sender.As16()
		if address = uint64(binary.BigEndian.Uint32(raw[12:])); sender.Is6() {
			shape, address = ipv6, binary.BigEndian.Uint64(raw[:8])
		}
	}
	return shape.format(shape.encrypt(c.keys[0], shape.pack(address, causeOf(decisionID))))
}

func causeOf(decisionID string) uint64 {
	if decisionID == "" {
		return causeQuota
	}
	if name, listed := strings.CutPrefix(decisionID, FeedPrefix); listed {
		return causeOfFeed(name)
	}
	if len(decisionID) >= decisionChars {
		if cause, err := strconv.ParseUint(decisionID[:decisionChars], 16, 16); err == nil {
			return cause
		}
	}
	return causeUnnamed
}

// Read takes a reference in either case, with any spaces and dashes, and with O for 0, I or L for 1, and U for V.
// For each secret, about one mistyped reference in 4,000 reads as that of an unrelated sender.
func (c *Codec) Read(text string) (Refusal, error) {
	shape, sealed, ok := scan(text)
	if !ok {
		return Refusal{}, ErrMalformed
	}
	for _, key := range c.keys {
		address, cause := shape.unpack(shape.decrypt(key, sealed))
		if cause >= causeFirstFeed+feedCauses {
			continue
		}
		refusal := Refusal{Sender: senderOf(shape, address), Quota: cause == causeQuota}
		if cause < causeQuota {
			refusal.Decision = fmt.Sprintf("%04x", cause)
		} else if cause >= causeFirstFeed {
			refusal.feed = cause
		}
		return refusal, nil
	}
	return Refusal{}, ErrMistyped
}

func senderOf(s shape, address uint64) schemas.Subject {
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], address)
	switch {
	case s == ipv6:
		return schemas.AddressSubject(netip.AddrFrom16(raw))
	case address == 0:
		return schemas.Subject{}
	}
	return schemas.AddressSubject(netip.AddrFrom4([4]byte(raw[4:8])))
}

// Resembles reports whether text has the form of a reference. No subject and no decision id has.
func Resembles(text string) bool {
	_, _, ok := scan(text)
	return ok
}
