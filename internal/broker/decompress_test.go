package broker

import (
	"errors"
	"testing"

	"github.com/segmentio/kafka-go/protocol"
)

func TestSnappyIsRefusedByTheLengthsThatItClaims(t *testing.T) {
	const head, small, huge = xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01", "\x01\x00a", "\xff\xff\xff\xff\x07"
	for data, want := range map[string]error{
		small:                             nil,
		head + "\x00\x00\x00\x03" + small: nil,
		huge:                              errTooLarge,
		head + "\x00\x00\x00\x03" + small + "\x00\x00\x00\x05" + huge: errTooLarge,
		head + "\xff\xff\xff\x34" + small:                             errDamaged,
	} {
		if err := checkSnappyLengths([]byte(data)); !errors.Is(err, want) {
			t.Errorf("%q: the check gives %v, want %v", data, err, want)
		}
		if plain, err := decompress(protocol.Snappy, []byte(data)); !errors.Is(err, want) || err == nil && string(plain) != "a" {
			t.Errorf("%q: got %q and %v, want %v", data, plain, err, want)
		}
	}
}
