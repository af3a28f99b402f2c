package broker

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

var stamp = time.UnixMilli(1_700_000_000_123).UTC()

// batchOf has the library write a batch, and then does the broker's part. An empty value stands for none.
func batchOf(t testing.TB, format int8, attributes protocol.Attributes, base, producer int64, key string, values ...string) []byte {
	var records []kafkago.Record
	for i, value := range values {
		record := kafkago.Record{Offset: int64(i), Time: stamp.Add(time.Duration(i) * time.Second), Key: kafkago.NewBytes([]byte(key))}
		if record.Headers = []kafkago.Header{{Key: "host", Value: []byte("web-1")}}; value != "" {
			record.Value = kafkago.NewBytes([]byte(value))
		}
		records = append(records, record)
	}
	var written bytes.Buffer
	if _, err := (&protocol.RecordSet{Version: format, Attributes: attributes, Records: kafkago.NewRecordReader(records...)}).WriteTo(&written); err != nil {
		t.Fatal(err)
	}
	batch := written.Bytes()[4:]
	if format == currentFormat {
		const producerAt = 43
		binary.BigEndian.PutUint64(batch, uint64(base))
		binary.BigEndian.PutUint64(batch[producerAt:], uint64(producer))
		binary.BigEndian.PutUint32(batch[formatAt+1:], crc32.Checksum(batch[checkedFrom:], castagnoli))
	}
	return batch
}

func readFrom(from int64, data []byte, aborted ...fetch.ResponseTransaction) (Fetched, error) {
	r := batchReader{Fetched: Fetched{End: math.MaxInt64}, from: from, aborted: aborted}
	err := r.readAll(wholeBatches(data))
	return r.Fetched, err
}

func TestEveryFormatAndCompressionIsRead(t *testing.T) {
	want := []Record{{1, stamp.Add(time.Second), "b"}, {3, stamp.Add(3 * time.Second), "d"}}
	for format := int8(1); format <= currentFormat; format++ {
		for compression := range protocol.Zstd + 1 {
			cut := batchOf(t, currentFormat, 0, 4, -1, "", "e")
			got, err := readFrom(1, append(batchOf(t, format, compression, 0, -1, "key", "a", "b", "", "d"), cut[:len(cut)-1]...))
			// The old format does not tell an empty value from none.
			got.Records = slices.DeleteFunc(got.Records, func(r Record) bool { return format == 1 && r.Value == "" })
			if err != nil || !slices.Equal(got.Records, want) || got.Next != 4 {
				t.Errorf("format %d, %s: got %v, %v", format, compression, got, err)
			}
		}
	}
}

func TestAnOldCompressedBatchCountsBackFromItsLastOffset(t *testing.T) {
	batch := batchOf(t, 1, protocol.Gzip, 0, -1, "", "a", "b")
	binary.BigEndian.PutUint64(batch, 41)
	got, err := readFrom(0, batch)
	if want := []Record{{40, stamp, "a"}, {41, stamp.Add(time.Second), "b"}}; err != nil || !slices.Equal(got.Records, want) || got.Next != 42 {
		t.Errorf("got %v, %v", got, err)
	}
}

// kafka-python wrote these, plain and with gzip, since kafka-go cannot write the first format.
func TestTheFirstFormatIsRead(t *testing.T) {
	for _, encoded := range []string{
		"AAAAAAAAACgAAAASs7qmKwAAAAAAA2tleQAAAAFhAAAAAAAAACkAAAAOp+xoAwAA//////////8AAAAAAAAAKgAAAA+/0VseAAD/////AAAAAWM=",
		"AAAAAAAAACoAAABUZ09AEQAB/////wAAAEYfiwgAvSs3awL/Y2AAAw0gFtq8a5k2mMecnVoJpBgTIZIMmkDMt/xNBjMDw38ogMpoATH//ovRchAZkKZkANIyDr5TAAAA",
	} {
		data, _ := base64.StdEncoding.DecodeString(encoded)
		got, err := readFrom(0, data)
		if epoch := time.Unix(0, 0).UTC(); err != nil || !slices.Equal(got.Records, []Record{{40, epoch, "a"}, {42, epoch, "c"}}) || got.Next != 43 {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestADamagedOldBatchIsSkippedAndCounted(t *testing.T) {
	whole, after := batchOf(t, 1, 0, 0, -1, "key", "a"), batchOf(t, 2, 0, 1, -1, "", "e")
	for i := framedFrom; i < len(whole); i++ {
		damaged := slices.Clone(whole)
		damaged[i] ^= 0x80
		if values, skipped, cause := readPartition(t, 2, damaged, after); values != "e" || skipped != 1 || !errors.Is(cause, errDamaged) {
			t.Errorf("byte %d: read %q and skipped %d for %v", i, values, skipped, cause)
		}
	}
}

func TestAbortedTransactionsAndMarkersAreLeftOut(t *testing.T) {
	const within, marker = protocol.Transactional, protocol.Transactional | protocol.Control
	got, err := readFrom(0, slices.Concat(
		batchOf(t, 2, within, 0, 7, "", "aborted", "aborted"),
		batchOf(t, 2, within, 2, 8, "", "another's"),
		batchOf(t, 2, marker, 3, 7, "\x00\x00\x00\x00", "abort"),
		batchOf(t, 2, within|brokerStamped, 4, 7, "", "again", "and again"),
		batchOf(t, 2, marker, 6, 7, "\x00\x00\x00\x01", "commit"),
	), fetch.ResponseTransaction{ProducerID: 7})
	want := []Record{{2, stamp, "another's"}, {4, stamp.Add(time.Second), "again"}, {5, stamp.Add(time.Second), "and again"}}
	if err != nil || !slices.Equal(got.Records, want) || got.Next != 7 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAFetchThatExpandsTooFarLeavesTheRestForTheNext(t *testing.T) {
	flood := strings.Repeat("x", topicFetchBytes/2)
	var data []byte
	for offset := range int64(3) {
		data = append(data, batchOf(t, 2, protocol.Snappy, offset, -1, "", flood)...)
	}
	if got, err := readFrom(0, data); err != nil || len(got.Records) != 2 || got.Next != 2 {
		t.Errorf("got %d records up to offset %d, %v, want 2 up to 2", len(got.Records), got.Next, err)
	}
}

// readPartition fetches as from a broker, which sends the batches from the one that holds an offset on.
func readPartition(t *testing.T, end int64, batches ...[]byte) (values string, skipped int64, cause error) {
	t.Helper()
	for from := int64(0); from < end; {
		for len(batches) > 1 && int64(binary.BigEndian.Uint64(batches[1])) <= from {
			batches = batches[1:]
		}
		got, err := readFrom(from, slices.Concat(batches...))
		if err != nil {
			t.Fatal(err)
		}
		for _, record := range got.Records {
			values += record.Value
		}
		for _, batch := range got.Skipped {
			skipped, cause = skipped+batch.Records(), batch.Cause
		}
		from = got.Next
	}
	return values, skipped, cause
}

func TestADamagedBatchIsSkippedAndCounted(t *testing.T) {
	before, whole, after := batchOf(t, 2, 0, 0, -1, "", "a"), batchOf(t, 2, 0, 1, -1, "", "b", "c", "d"), batchOf(t, 2, 0, 4, -1, "", "e")
	for i := formatAt + 1; i < len(whole); i++ {
		damaged := slices.Clone(whole)
		damaged[i] ^= 1
		if values, skipped, cause := readPartition(t, 5, before, damaged, after); values != "ae" || skipped != 3 || !errors.Is(cause, errDamaged) {
			t.Errorf("byte %d: read %q and skipped %d for %v", i, values, skipped, cause)
		}
	}
}

func TestABatchThatExpandsTooFarIsSkippedAndCounted(t *testing.T) {
	half := strings.Repeat("x", maxBatchBytes/2)
	for format := int8(1); format <= currentFormat; format++ {
		huge := batchOf(t, format, protocol.Snappy, 0, -1, "", half, half)
		// The old format's batch has the offset of its last record.
		binary.BigEndian.PutUint64(huge, uint64(currentFormat-format))
		values, skipped, cause := readPartition(t, 3, huge, batchOf(t, 2, 0, 2, -1, "", "e"))
		if values != "e" || skipped != int64(format) || !errors.Is(cause, errTooLarge) {
			t.Errorf("format %d: read %.20q and skipped %d for %v", format, values, skipped, cause)
		}
	}
}

func TestRecordsCostNoAllocation(t *testing.T) {
	batch := batchOf(t, 2, 0, 0, -1, "", slices.Repeat([]string{"line"}, 1000)...)
	if allocations := testing.AllocsPerRun(10, func() { _, _ = readFrom(0, batch) }); allocations > 5 {
		t.Errorf("1,000 records took %v allocations", allocations)
	}
}

func answerOf(t testing.TB, version int16) []byte {
	set := protocol.RecordSet{Version: 2, Records: kafkago.NewRecordReader(kafkago.Record{Time: stamp, Value: kafkago.NewBytes([]byte("line"))})}
	var written bytes.Buffer
	if err := protocol.WriteResponse(&written, version, 1, &fetch.Response{Topics: []fetch.ResponseTopic{{Topic: "logs", Partitions: []fetch.ResponsePartition{{
		Partition: 3, ErrorCode: 5, HighWatermark: 9, LastStableOffset: 8, AbortedTransactions: []fetch.ResponseTransaction{{ProducerID: 7, FirstOffset: 6}}, RecordSet: set,
	}}}}}); err != nil {
		t.Fatal(err)
	}
	return written.Bytes()[8:]
}

func TestEveryVersionOfAnAnswerIsRead(t *testing.T) {
	for version := int16(4); version <= protocol.Fetch.MaxVersion(); version++ {
		body := answerOf(t, version)
		answer, err := readFetchAnswer(body, version)
		if err != nil {
			t.Fatalf("version %d: %v", version, err)
		}
		p := answer.partitions[0]
		got, err := readFrom(0, p.batches)
		if text := fmt.Sprint(p.partition, p.errorCode, p.end, p.aborted); err != nil || text != "3 5 8 [{7 6}]" || !slices.Equal(got.Records, []Record{{0, stamp, "line"}}) {
			t.Errorf("version %d: got %s, %v, %v", version, text, got, err)
		}
		for length := range body {
			if _, err := readFetchAnswer(body[:length], version); !errors.Is(err, errMalformed) {
				t.Fatalf("version %d, %d bytes: got %v", version, length, err)
			}
		}
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(batchOf(f, 2, 0, 0, -1, "key", "a", "", "c")[checkedFrom:])
	f.Add(batchOf(f, 2, protocol.Lz4, 0, -1, "", "a")[checkedFrom:])
	f.Fuzz(func(t *testing.T, checked []byte) {
		batch := append(make([]byte, checkedFrom), checked...)
		batch[formatAt] = currentFormat
		binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-framedFrom))
		binary.BigEndian.PutUint32(batch[formatAt+1:], crc32.Checksum(checked, castagnoli))
		if got, err := readFrom(0, batch); err == nil && got.Next < 1 {
			t.Fatalf("reading would go on at %d", got.Next)
		}
	})
}
