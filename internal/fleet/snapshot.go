package fleet

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/klauspost/compress/s2"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/compat"
)

// A snapshot is the state of a share or of the judge at one offset of its partition. It is an S2 stream, stored in the
// state topic in pieces that each begin with its digest and their index. The note of the committed offset points to it,
// so the offset and the state change in one step. The digest is a MAC, since the judge's snapshot holds decisions and the policy.
const (
	digestBytes    = 16
	pieceHeadBytes = digestBytes + 4
)

var errSnapshotGone = errors.New("retention has deleted it, it is damaged, or it was made under a hash key that is not in audit.retired_hash_keys")

type snapshotNote struct {
	Version int `json:"version"`
	// Fleet is the identity of the fleet that wrote it.
	Fleet string `json:"fleet"`
	// Slot is 0 or 1 by turns, and is part of the pieces' keys. Compaction thus keeps the latest two snapshots.
	Slot   int    `json:"slot"`
	From   int64  `json:"from"`
	Pieces int    `json:"pieces"`
	Digest string `json:"digest"`
}

// pieces collects a snapshot. Each has room at its start for the digest and its index.
type pieces [][]byte

func (p *pieces) Write(data []byte) (written int, _ error) {
	for written < len(data) {
		if len(*p) == 0 || len((*p)[len(*p)-1]) == partBytes {
			*p = append(*p, make([]byte, pieceHeadBytes, min(pieceHeadBytes+max(len(data), len(*p)*partBytes), partBytes)))
		}
		last := &(*p)[len(*p)-1]
		n := min(len(data)-written, partBytes-len(*last))
		*last, written = append(*last, data[written:written+n]...), written+n
	}
	return written, nil
}

func (p pieces) size() (bytes int) {
	for _, piece := range p {
		bytes += len(piece)
	}
	return bytes
}

func compress(save func(io.Writer) error) (snapshot pieces, err error) {
	stream := s2.NewWriter(&snapshot, s2.WriterConcurrency(1), s2.WriterBlockSize(256<<10))
	err = errors.Join(save(stream), stream.Close())
	return snapshot, err
}

// snapshotMAC has a key apart from the records', so that a fleet with other sites or partitions can still check it.
func snapshotMAC(secret []byte, identity string, partition int) hash.Hash {
	key := hmac.New(sha256.New, secret)
	fmt.Fprintf(key, "fleet checkpoint %q %d", identity, partition)
	return hmac.New(sha256.New, key.Sum(nil))
}

func (w *Worker) writeSnapshot(ctx context.Context, partition, slot int, snapshot pieces) (snapshotNote, error) {
	sum := snapshotMAC(w.options.Core.Secret, w.identity, partition)
	for _, piece := range snapshot {
		sum.Write(piece[pieceHeadBytes:])
	}
	digest := sum.Sum(nil)[:digestBytes]
	note := snapshotNote{Version: compat.Checkpoint.Version(), Fleet: w.identity, Slot: slot, Pieces: len(snapshot), Digest: hex.EncodeToString(digest)}
	var err error
	note.From, err = w.topics.state.OffsetAt(ctx, partition, broker.End)
	for index := 0; index < len(snapshot) && err == nil; index++ {
		piece := broker.Message{Key: fmt.Appendf(nil, "%d/%d", slot, index), Value: snapshot[index]}
		binary.BigEndian.PutUint32(piece.Value[copy(piece.Value, digest):], uint32(index))
		err = w.topics.state.Produce(ctx, func(int) int { return partition }, []broker.Message{piece})
	}
	return note, err
}

func parseSnapshotNote(text string) (note snapshotNote, err error) {
	if err := compat.Checkpoint.CheckJSON([]byte(text)); err != nil {
		return note, err
	}
	if json.Unmarshal([]byte(text), &note) != nil || note.Pieces <= 0 {
		return snapshotNote{}, errors.New("its offset was set by hand")
	}
	return note, nil
}

// readSnapshot passes over the pieces of other snapshots, and over those that were sent twice.
func (w *Worker) readSnapshot(ctx context.Context, partition int, note snapshotNote) (io.Reader, error) {
	digest, _ := hex.DecodeString(note.Digest) // A bad one matches no piece.
	end, err := w.topics.state.OffsetAt(ctx, partition, broker.End)
	var data []byte
	for from, found := note.From, 0; err == nil && found < note.Pieces && from < end; {
		var got broker.Fetched
		got, err = w.topics.state.Fetch(ctx, partition, from)
		for _, record := range got.Records {
			head := binary.BigEndian.AppendUint32(bytes.Clone(digest), uint32(found))
			if len(record.Value) > len(head) && record.Value[:len(head)] == string(head) {
				data, found = append(data, record.Value[len(head):]...), found+1
			}
		}
		from = got.Next
	}
	if err != nil {
		return nil, err
	}
	for _, secret := range append([][]byte{w.options.Core.Secret}, w.options.RetiredSecrets...) {
		sum := snapshotMAC(secret, note.Fleet, partition)
		if sum.Write(data); hmac.Equal(sum.Sum(nil)[:digestBytes], digest) {
			return s2.NewReader(bytes.NewReader(data)), nil
		}
	}
	return nil, errSnapshotGone
}
