package broker

import (
	"slices"
	"testing"

	"github.com/segmentio/kafka-go/protocol"
)

// FuzzFetchAnswer goes on to the batches, whose old formats need no checksum to be looked at.
func FuzzFetchAnswer(f *testing.F) {
	for _, version := range []uint8{4, 7, 11} {
		f.Add(answerOf(f, int16(version)), version)
	}
	f.Add(batchOf(f, 1, 0, 0, -1, "key", "a", ""), uint8(0))
	f.Add(batchOf(f, 1, protocol.Gzip, 0, -1, "", "a"), uint8(0))
	f.Fuzz(func(t *testing.T, body []byte, version uint8) {
		answer, err := readFetchAnswer(slices.Clip(body), int16(version))
		if err != nil {
			answer = &fetchAnswer{partitions: []partitionAnswer{{batches: slices.Clip(body)}}}
		}
		for _, p := range answer.partitions {
			if got, err := readFrom(0, p.batches, p.aborted...); err == nil && got.Next < 1 {
				t.Errorf("reading would go on at %d", got.Next)
			}
		}
	})
}
