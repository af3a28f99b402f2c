// Package codec encodes a store's values. It uses CBOR, because JSON would change
// ids that are not UTF-8 and would refuse evidence that holds an infinity.
package codec

import (
	"errors"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/schemas"
)

// ErrTimeRange refuses a time that could be written but never read back.
var ErrTimeRange = errors.New("a time is outside the years 0 to 9999")

// Codec names fields by their JSON tags, so what JSON leaves out is not stored. It is safe for concurrent use.
type Codec struct {
	encoder cbor.EncMode
	decoder cbor.DecMode
}

// New gives a codec.
func New() (*Codec, error) {
	encoder, encodeErr := cbor.EncOptions{Time: cbor.TimeRFC3339Nano, String: cbor.StringToByteString}.EncMode()
	decoder, decodeErr := cbor.DecOptions{
		ByteStringToString:  cbor.ByteStringToStringAllowed,
		FieldNameByteString: cbor.FieldNameByteStringAllowed,
		ByteStringToTime:    cbor.ByteStringToTimeAllowed,
	}.DecMode()
	return &Codec{encoder: encoder, decoder: decoder}, errors.Join(encodeErr, decodeErr)
}

// Decision encodes a decision.
func (c *Codec) Decision(d schemas.Decision) ([]byte, error) {
	return c.encode(&d, &d.Start, &d.Expires, &d.Traits.KnownBefore)
}

// Standing encodes a standing.
func (c *Codec) Standing(s store.Standing) ([]byte, error) {
	return c.encode(&s, &s.CleanSince, &s.PardonedAt, &s.AmendedAt, &s.ForgetAt)
}

// Decode fills the decision or standing that into points to.
func (c *Codec) Decode(data []byte, into any) error { return c.decoder.Unmarshal(data, into) }

func (c *Codec) encode(value any, itsTimes ...*time.Time) ([]byte, error) {
	for _, t := range itsTimes {
		if *t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
			return nil, ErrTimeRange
		}
	}
	return c.encoder.Marshal(value)
}
