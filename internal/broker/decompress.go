package broker

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/segmentio/kafka-go/compress"
	"github.com/segmentio/kafka-go/protocol"
)

const (
	// maxBatchBytes bounds a batch after decompression. By default a broker takes 1 MiB as stored.
	maxBatchBytes = 64 << 20
	// Java's producers put Snappy's blocks behind a head, each after its length. Others send one bare block.
	xerialMagic, xerialHeadBytes = "\x82SNAPPY\x00", 16
)

var (
	errTooLarge  = errors.New("a batch of records expands to over 64 MiB; have its producer send smaller ones")
	decompressed = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

func decompress(attributes protocol.Attributes, data []byte) ([]byte, error) {
	if attributes.Compression() == 0 {
		return data, nil
	}
	codec := attributes.Compression().Codec()
	if codec == nil {
		return nil, fmt.Errorf("a batch has the unknown compression %d", attributes.Compression())
	}
	if attributes.Compression() == compress.Snappy {
		if err := checkSnappyLengths(data); err != nil {
			return nil, err
		}
	}
	plain, buffer := codec.NewReader(bytes.NewReader(data)), decompressed.Get().(*bytes.Buffer)
	defer plain.Close()
	defer decompressed.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(io.LimitReader(plain, maxBatchBytes+1)); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if buffer.Len() > maxBatchBytes {
		return nil, errTooLarge
	}
	return bytes.Clone(buffer.Bytes()), nil
}

// checkSnappyLengths is needed because the library allocates whatever a block claims, up to 4 GiB, before it reads any.
func checkSnappyLengths(data []byte) error {
	c, framed := cursor{rest: data}, bytes.HasPrefix(data, []byte(xerialMagic))
	if framed {
		c.take(xerialHeadBytes)
	}
	for room := maxBatchBytes; len(c.rest) > 0; {
		stored := len(c.rest)
		if framed {
			stored = int(c.int32())
		}
		plain, err := s2.DecodedLen(c.take(stored))
		if err != nil {
			return errDamaged
		}
		if room -= plain; room < 0 {
			return errTooLarge
		}
	}
	return nil
}
