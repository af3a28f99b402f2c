//go:build linux

package fleettest

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/segmentio/kafka-go"
)

// A record between workers is a head, an S2 block and a MAC. A piece of a snapshot has a head, and part of an S2 stream.
const headBytes, macBytes, pieceHeadBytes = 2, 16, 20

func (f *fleet) payload(record string) []byte {
	f.Helper()
	payload, err := s2.Decode(nil, []byte(record[headBytes:len(record)-macBytes]))
	f.check(err)
	return payload
}

func testNoQueryOrRefererInKafka(f *fleet) {
	const path, query, referer = "pathcanary", "querycanary", "referercanary"
	f.settings = "input: {trust_identity: true}"
	w, scanner := f.start("--enforce"), f.address()
	lines := []line{{time.Now(), "unreadable ?" + query + " " + referer}}
	for _, e := range scanEvents(scanner, time.Now()) {
		e.Path, e.Query, e.Referer, e.User = e.Path+path, query+"="+query, "https://"+referer+".example/"+referer, "mallory"
		lines = append(lines, lineOf(e))
	}
	f.logs.send(lines)
	f.until("the scanner is stopped", func() bool { return len(w.decisions()) > 0 })
	w.awaitRequests(scanner, scanRequests)
	w.stop()

	// Each topic has something that must be found, which shows that the search can see into it.
	for name, control := range map[string]string{"events": path, "findings": "scan.paths", "control": "Policy", "state": "mallory", "dead-letters": "cause"} {
		var text []byte
		for _, record := range f.records(name) {
			switch name {
			case "dead-letters":
				text = append(text, record...)
			case "state":
				// These snapshots are small enough for one piece.
				state, err := io.ReadAll(s2.NewReader(strings.NewReader(record[pieceHeadBytes:])))
				f.check(err)
				text = append(text, state...)
			default:
				text = append(text, f.payload(record)...)
			}
		}
		if !bytes.Contains(text, []byte(control)) {
			f.Errorf("%s does not hold %q", name, control)
		}
		for _, secret := range []string{query, referer, base64.RawStdEncoding.EncodeToString([]byte(query))[:12]} {
			if bytes.Contains(text, []byte(secret)) {
				f.Errorf("%s holds %q", name, secret)
			}
		}
	}
}

// testForgedOrder has someone who may read and write the findings topic, and who lacks the key.
func testForgedOrder(f *fleet) {
	const named, victim = "240.0.0.11", "240.0.0.22"
	w := f.start("--enforce")
	w.levee("ban", named)
	records := f.records("findings")
	i := slices.IndexFunc(records, func(record string) bool { return bytes.Contains(f.payload(record), []byte(named)) })
	if i < 0 {
		f.Fatal("the order is not in the topic")
	}
	genuine := records[i]
	w.levee("unban", named)

	payload := bytes.ReplaceAll(f.payload(genuine), []byte(named), []byte(victim))
	// The order's id follows its key and two bytes of length. With the old one, it would be dropped as a repeat.
	payload[bytes.Index(payload, []byte("ID"))+len("ID")+2] = '0'
	forged := genuine[:headBytes] + string(s2.Encode(nil, payload))
	var lines []line
	for _, text := range []string{forged + genuine[len(genuine)-macBytes:], forged, "", `{"verb":"ban","subject":"` + victim + `"}`, genuine} {
		lines = append(lines, line{time.Now(), text})
	}
	f.kafka.Await(f, func(ctx context.Context, client *kafka.Client) error {
		return produce(ctx, client, f.group+"-findings", 0, lines)
	})
	f.drain(w)
	w.wantNoDecision(named, victim)
	f.until("all but the copy are counted as foreign", func() bool { return w.metric("levee_fleet_rejected_records_total") >= float64(len(lines)-1) })
}

// Each fleet has a Redis of its own, so the ban can come only from the checkpoint.
func testCheckpointNeedsAKnownKey(f *fleet) {
	const victim = "203.0.113.9"
	f.key = "the key of another fleet"
	w := f.start("--enforce")
	w.levee("ban", victim)
	f.awaitBan(victim)
	w.stop()
	topics := f.dump()

	w = f.loaded(topics).start("--enforce")
	w.wantNoDecision(victim)
	f.says(w.log(), "a checkpoint cannot be used", "audit.retired_hash_keys")
	w.kill()

	keyFile := filepath.Join(f.TempDir(), "retired.key")
	f.check(os.WriteFile(keyFile, []byte(f.key), 0o600))
	heir := f.loaded(topics)
	heir.retiredKeys = fmt.Sprintf("{file: %q}", keyFile)
	heir.start("--enforce")
	heir.awaitBan(victim)
}
