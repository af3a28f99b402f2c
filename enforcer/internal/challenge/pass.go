package challenge

import (
	"encoding/binary"
	"encoding/hex"
	"net/http"
	"strings"
	"time"
)

const (
	// On https the name has the prefix __Host-, which keeps other hosts and plain http from replacing the cookie.
	passCookie = "levee_pass"
	// maxCandidates bounds the signatures that one request can have checked.
	maxCandidates = 4

	// A cookie is the version and the id as text, then the terms and a signature of all that and the site, in base 64.
	passVersion    = "1"
	passHeadChars  = len(passVersion) + 16
	passTermsBytes = 8 + 8 + 4
	passChars      = passHeadChars + (passTermsBytes+tagBytes)/3*4

	// A pass earned by waiting has these fractions of the budget and the lifetime.
	waitBudgetShare, waitLifetimeShare = 10, 4
)

// Pass is what a valid cookie says.
type Pass struct {
	// ID is 16 hex digits.
	ID string
	// Earned is when its challenge was issued.
	Earned, Expires time.Time
	Budget          int
}

// Pass finds the latest signed, unexpired pass for the site among a request's cookies. It counts nothing and does not allocate.
func (c *Challenger) Pass(header http.Header, site string, now time.Time) (latest Pass, found bool) {
	candidates := 0
	for _, cookies := range header["Cookie"] {
		for ; candidates < maxCandidates; candidates++ {
			var more bool
			if _, cookies, more = strings.Cut(cookies, passCookie+"="); !more {
				break
			}
			value, _, _ := strings.Cut(cookies, ";")
			if p, ok := c.readPass(value, site); ok && now.Before(p.Expires) && (!found || p.Earned.After(latest.Earned)) {
				latest, found = p, true
			}
		}
	}
	return latest, found
}

func (c *Challenger) readPass(value, site string) (Pass, bool) {
	if len(value) != passChars || !strings.HasPrefix(value, passVersion) {
		return Pass{}, false
	}
	var text [passChars]byte
	var raw [passHeadChars + passTermsBytes + tagBytes]byte
	copy(text[:], value)
	copy(raw[:], value[:passHeadChars])
	n, err := encoding.Decode(raw[passHeadChars:], text[passHeadChars:])
	const end = len(raw) - tagBytes
	if err != nil || n != passTermsBytes+tagBytes || !c.passes.valid(raw[:end], site, raw[end:]) {
		return Pass{}, false
	}
	numbers := raw[passHeadChars:]
	return Pass{
		ID:      value[len(passVersion):passHeadChars],
		Earned:  time.UnixMilli(int64(binary.BigEndian.Uint64(numbers))),
		Expires: time.UnixMilli(int64(binary.BigEndian.Uint64(numbers[8:]))),
		Budget:  int(binary.BigEndian.Uint32(numbers[16:])),
	}, true
}

func (c *Challenger) writePass(p Pass, site string) string {
	raw := []byte(passVersion + p.ID)
	raw = binary.BigEndian.AppendUint64(raw, uint64(p.Earned.UnixMilli()))
	raw = binary.BigEndian.AppendUint64(raw, uint64(p.Expires.UnixMilli()))
	raw = binary.BigEndian.AppendUint32(raw, uint32(p.Budget))
	signature := c.passes.sign(raw, site)
	return string(raw[:passHeadChars]) + encoding.EncodeToString(append(raw[passHeadChars:], signature[:]...))
}

// fullPass and smallPass depend on the ticket alone, and not on when or where it was answered.
func (c *Challenger) fullPass(t *ticket) Pass {
	return Pass{
		ID: hex.EncodeToString(t.ID[:8]), Budget: c.options.PassBudget,
		Earned: time.UnixMilli(t.EarnedMs), Expires: t.issued().Add(c.options.PassLifetime),
	}
}

func (c *Challenger) smallPass(t *ticket) Pass {
	return Pass{
		ID: hex.EncodeToString(t.WaitPass[:]), Budget: max(c.options.PassBudget/waitBudgetShare, 1),
		Earned: time.UnixMilli(t.EarnedMs), Expires: t.issued().Add(max(c.options.PassLifetime/waitLifetimeShare, time.Minute)),
	}
}

func (c *Challenger) setPass(w http.ResponseWriter, p Pass, t *ticket, now time.Time) {
	name := passCookie
	if t.Secure {
		name = "__Host-" + name
	}
	// Max-Age, unlike Expires, is right on a device whose clock is wrong.
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: c.writePass(p, t.site), Path: "/", MaxAge: seconds(p.Expires.Sub(now)),
		Secure: t.Secure, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}

// seconds rounds up.
func seconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }
