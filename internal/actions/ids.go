package actions

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"strconv"

	"github.com/levee/levee/schemas"
)

// idBytes makes ids short enough to read out, and far too many to collide.
const idBytes = 8

// idMaker gives entries their ids: a keyed hash of what sets each apart.
type idMaker struct {
	mac  hash.Hash
	text []byte
	// noTraits is how the traits of most decisions print.
	noTraits string
}

func newIDMaker(secret []byte) idMaker {
	return idMaker{mac: hmac.New(sha256.New, secret), noTraits: fmt.Sprint(schemas.Traits{})}
}

func (m *idMaker) of(kind schemas.AuditKind, d *schemas.Decision) string {
	text := append(append(m.text[:0], kind...), ' ')
	text = append(strconv.AppendQuote(text, d.Site), ' ')
	text = append(strconv.AppendQuote(text, d.Subject.String()), ' ')
	text = append(append(text, d.Rule...), ' ')
	text = append(strconv.AppendInt(text, int64(d.Action), 10), ' ')
	text = append(strconv.AppendBool(text, d.Observed), ' ')
	text = append(strconv.AppendInt(text, d.Start.UnixNano(), 10), ' ')
	if d.Traits == (schemas.Traits{}) {
		text = append(text, m.noTraits...)
	} else {
		text = fmt.Append(text, d.Traits)
	}
	m.text = m.digest(text)
	return hex.EncodeToString(m.text[:idBytes])
}

// digest overwrites a text with its keyed hash.
func (m *idMaker) digest(text []byte) []byte {
	m.mac.Reset()
	m.mac.Write(text)
	return m.mac.Sum(text[:0])
}
