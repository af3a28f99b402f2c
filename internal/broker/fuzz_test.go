package broker

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/segmentio/kafka-go/protocol"
)

// withChecksums lets the fuzzer's changes get past them.
func withChecksums(data []byte) []byte {
	data = slices.Clone(data)
	for _, batch := range wholeBatches(data) {
		if batch[formatAt] != currentFormat {
			binary.BigEndian.PutUint32(batch[framedFrom:], crc32.ChecksumIEEE(batch[formatAt:]))
		} else if len(batch) >= checkedFrom {
			binary.BigEndian.PutUint32(batch[formatAt+1:], crc32.Checksum(batch[checkedFrom:], castagnoli))
		}
	}
	return data
}

// FuzzFetchAnswer goes on to the batches.
func FuzzFetchAnswer(f *testing.F) {
	for _, version := range []uint8{4, 7, 11} {
		f.Add(answerOf(f, int16(version)), version)
	}
	f.Add(batchOf(f, 1, 0, 0, -1, "key", "a", ""), uint8(0))
	f.Add(batchOf(f, 1, protocol.Gzip, 0, -1, "", "a"), uint8(0))
	f.Add(batchOf(f, 1, protocol.Snappy, 0, -1, "", "a", "b"), uint8(0))
	f.Add(batchOf(f, currentFormat, protocol.Transactional, 0, 7, "key", "a", ""), uint8(0))
	f.Fuzz(func(t *testing.T, body []byte, version uint8) {
		answer, err := readFetchAnswer(slices.Clip(body), int16(version))
		if err != nil {
			answer = &fetchAnswer{partitions: []partitionAnswer{{batches: slices.Clip(body)}}}
		}
		for _, p := range answer.partitions {
			for _, batches := range [][]byte{p.batches, withChecksums(p.batches)} {
				if got, err := readFrom(0, batches, p.aborted...); err == nil && got.Next < 1 {
					t.Errorf("reading would go on at %d", got.Next)
				}
			}
		}
	})
}
