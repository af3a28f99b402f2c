package fleet

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/s2"

	"github.com/levee/levee/internal/compat"
)

// A record between workers is the version, a kind, an S2 block, and a MAC of those. The MAC keeps whoever can write
// to the topics from giving orders, and tells this fleet's records from those made under another key or layout.
// Every version begins and ends so, and thus nobody can pass for a newer levee.
const (
	macBytes = 16
	// partBytes is the size from which a batch or a list of reports is cut.
	partBytes = 512 << 10
)

// kind says what a record holds. One that a later release has added is passed over.
type kind byte

const (
	kindBatch kind = iota + 1
	kindAdvice
	kindReports
	kindPolicy
	kindQuestion
	kindAnswer
	kindPulse
	kindMemo
)

var errForeign = errors.New("the record was not written by this fleet")

// framer seals and opens records.
type framer struct{ key []byte }

func newFramer(secret []byte, identity string) framer {
	mac := hmac.New(sha256.New, secret)
	fmt.Fprintf(mac, "fleet records %s", identity)
	return framer{mac.Sum(nil)}
}

func (f framer) sign(data []byte) []byte {
	mac := hmac.New(sha256.New, f.key)
	mac.Write(data)
	return mac.Sum(nil)[:macBytes]
}

// frames holds memory for the longest that a frame could be, which is several times what most are.
var frames = sync.Pool{New: func() any { return new([]byte) }}

func (f framer) seal(k kind, payload []byte) []byte {
	memory := frames.Get().(*[]byte)
	defer frames.Put(memory)
	longest := 2 + s2.MaxEncodedLen(len(payload))
	*memory = slices.Grow((*memory)[:0], longest)
	frame := append(*memory, byte(compat.Fleet.Version()), byte(k))
	frame = frame[:2+len(s2.Encode(frame[2:longest], payload))]
	return slices.Concat(frame, f.sign(frame))
}

// open gives a payload that nothing else has.
func (f framer) open(value string) (kind, []byte, error) {
	frame, end := unsafe.Slice(unsafe.StringData(value), len(value)), len(value)-macBytes
	if end < 2 || !hmac.Equal(frame[end:], f.sign(frame[:end])) {
		return 0, nil, errForeign
	}
	if err := compat.Fleet.Check(int(frame[0])); err != nil {
		return 0, nil, err
	}
	payload, err := s2.Decode(nil, frame[2:end])
	return kind(frame[1]), payload, err
}

// sealMessage is for everything but batches and reports, which have faster forms of their own.
func (f framer) sealMessage(k kind, message any) []byte { return f.seal(k, encode(message)) }

// Messages are CBOR maps, so a release can add a field that the one before it passes over.
var (
	encoding = must(cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC, Sort: cbor.SortNone}.EncMode())
	// Logs may hold any bytes.
	decoding = must(cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: 1 << 24, MaxMapPairs: 1 << 24}.DecMode())
)

// encode takes only this package's own messages, none of which can fail to encode.
func encode(message any) []byte { return must(encoding.Marshal(message)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
