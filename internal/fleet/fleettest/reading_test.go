//go:build linux

package fleettest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/levee/levee/schemas"
)

func testWhereReadingBegins(f *fleet) {
	early, during, meanwhile := f.address(), f.address(), f.address()
	f.logs.send(scan(early, time.Now()))
	first := f.start("--enforce")
	f.logs.send(failures(during, time.Now(), fewFailures))
	first.awaitRequests(during, fewFailures)
	first.stop()

	f.logs.send(scan(meanwhile, time.Now()))
	second := f.start("--enforce", "--since", "1h")
	f.awaitBan(meanwhile)
	f.drain(second)
	second.awaitRequests(meanwhile, scanRequests)
	second.awaitRequests(during, fewFailures)
	second.awaitRequests(early, 0)
	second.wantNoDecision(early, during)
}

func testSince(f *fleet) {
	tooOld, gone, persistent, now := f.address(), f.address(), f.address(), time.Now()
	f.logs.send(slices.Concat(scan(tooOld, now.Add(-2*time.Hour)), scan(gone, now.Add(-5*time.Minute)), scan(persistent, now.Add(-5*time.Second))))
	w := f.start("--enforce", "--since", "1h")
	f.until("history is judged", func() bool {
		decisions := w.decisions()
		return len(on(gone, decisions)) > 0 && len(on(persistent, decisions)) > 0
	})
	for _, d := range w.decisions() {
		if !d.Observed || f.suspect(d.Subject.String()) != "" {
			f.Errorf("history has put a %s on %s in force", d.Action, d.Subject)
		}
	}
	// These are too few to earn anything without the history.
	f.logs.send(scan(persistent, time.Now())[:3])
	f.awaitBan(persistent)
	w.awaitRequests(tooOld, 0)
	if got := f.suspect(gone); got != "" {
		f.Errorf("a scanner that had gone has a %s", got)
	}
}

func testRewind(f *fleet) {
	slow, hasty, scanner, now := f.address(), f.address(), f.address(), time.Now()
	w := f.start("--enforce")
	var lines []line
	for i := 6; i > 0; i-- {
		lines = append(lines, failures(slow, now.Add(-time.Duration(i)*150*time.Minute), 1)...)
	}
	lines = slices.Concat(lines, failures(hasty, now, fewFailures), scan(scanner, now))
	f.logs.send(lines)
	f.drain(w)
	before, slowBefore := on(scanner, w.decisions()), w.requests(slow)
	w.stop()

	f.rewind()
	w = f.start("--enforce")
	f.until("the log is read again", func() bool { return w.metric("levee_fleet_repeated_events_total") >= float64(len(lines)) })
	f.drain(w)
	w.awaitRequests(slow, slowBefore)
	w.awaitRequests(hasty, fewFailures)
	w.awaitRequests(scanner, scanRequests)
	w.wantNoDecision(slow, hasty)
	f.wantSame(before, on(scanner, w.decisions()))
}

func (f *fleet) wantSame(before, after []schemas.Decision) {
	f.Helper()
	same := func(a, b schemas.Decision) bool {
		return a.ID == b.ID && a.Action == b.Action && a.Expires.Equal(b.Expires) && a.Strike == b.Strike && a.Observed == b.Observed
	}
	if len(before) == 0 || !slices.EqualFunc(before, after, same) {
		f.Errorf("the decisions were\n%+v\nand are now\n%+v", before, after)
	}
}

func testSeveralTopics(f *fleet) {
	api := f.newLog(2)
	f.settings = fmt.Sprintf(`
sources:
  kafka:
    - topic: %s
    - {topic: %s, input: {trust_identity: true, log_format: '$msec|$remote_addr|$levee_user|$status|"$request"'}}`, f.logs.topic, api.topic)
	w := f.start("--enforce")
	both, now := f.address(), time.Now()
	claim := request(both, now, "GET", "/orders", 200)
	claim.User = "claimed"
	f.logs.send(slices.Repeat([]line{lineOf(claim)}, 3))
	api.send(slices.Repeat([]line{{now, fmt.Sprintf(`%d.000|%s|vouched|200|"GET /orders HTTP/1.1"`, now.Unix(), both)}}, 4))
	w.awaitRequests(both, 7)
	w.awaitRequests("user:vouched", 4)
	w.awaitRequests("user:claimed", 0)
	f.says(w.levee("status"), "kafka "+f.logs.topic, "kafka "+api.topic)
}

func testDeadLetters(f *fleet) {
	const secret = "hunter2-canary"
	w, visitor, now := f.start("--enforce"), f.address(), time.Now()
	bad := line{now, "no log line, but " + secret}
	f.logs.sendTo(3, slices.Concat(failures(visitor, now, 2), []line{bad, bad, bad}, failures(visitor, now, 1)))
	w.awaitRequests(visitor, 3)
	f.until("the lines are counted", func() bool { return w.metric("levee_source_skipped_lines_total") == 3 })

	letters := f.records("dead-letters")
	if len(letters) == 0 {
		f.Fatal("there is no dead letter")
	}
	for _, letter := range letters {
		var got struct{ Cause string }
		f.check(json.Unmarshal([]byte(letter), &got))
		want := fmt.Sprintf(`{"version":1,"topic":%q,"partition":3,"offset":2,"last_offset":4,"lines":3,"cause":%q}`, f.logs.topic, got.Cause)
		if letter != want || got.Cause == "" {
			f.Errorf("the letter is %s, want %s with a cause", letter, want)
		}
	}
	if said := strings.Join(letters, "\n") + w.log() + w.levee("status"); strings.Contains(said, "hunter") {
		f.Errorf("the content shows in:\n%s", said)
	}
}

func testMissingTopic(f *fleet) {
	absent := f.group + ".absent"
	// The broker would create the topic for a client that asked carelessly, and the second start would then work.
	for range 2 {
		f.says(f.launch("--topic", absent).exits(1), absent, "no such topic")
	}

	other := f.newLog(2)
	w := f.start("--enforce", "--topic", f.logs.topic, "--topic", other.topic)
	f.drain(w)
	f.deleteTopic(f.logs.topic)
	f.until("the group has rebalanced without the topic", func() bool { return w.own().LogPartitions == len(other.ends)+1 })
	f.until("the worker complains", func() bool {
		return !w.isReady() && w.metric("levee_kafka_up") == 0 && regexp.MustCompile("level=ERROR.*"+f.logs.topic).MatchString(w.log())
	})
	scanner := f.address()
	other.send(scan(scanner, time.Now()))
	f.awaitBan(scanner)

	// Had the worker brought the topic back, it would have one partition. The new one outgrows the old one's offsets.
	f.createTopic(kafka.TopicConfig{Topic: f.logs.topic, NumPartitions: logPartitions})
	f.logs = f.producerOf(f.logs.topic, logPartitions)
	first, second := f.address(), f.address()
	f.logs.send(slices.Concat(scan(first, time.Now()), scan(second, time.Now())))
	w.awaitRequests(second, scanRequests)
	w.awaitRequests(first, scanRequests)
	f.awaitBan(first)
	w.awaitReady()
}

func testAddedPartitions(f *fleet) {
	w, scanner := f.start("--enforce"), f.address()
	f.growTopic(f.logs.topic, logPartitions+1)
	f.logs = f.producerOf(f.logs.topic, logPartitions+1)
	f.logs.sendTo(logPartitions, scan(scanner, time.Now()))
	w.awaitRequests(scanner, scanRequests)
	f.awaitBan(scanner)
	before := on(scanner, w.decisions())
	w.stop()

	f.growTopic(f.group+"-events", f.shares+2)
	f.says(f.launch().exits(1), f.group+"-state has 4 partitions and needs 6")
	f.growTopic(f.group+"-state", f.shares+3)
	w = f.start("--enforce")
	if got := w.own().Shares; got != f.shares+2 {
		f.Errorf("the worker has %d shares", got)
	}
	var scanners []string
	var lines []line
	for range 7 {
		scanners = append(scanners, f.address())
		lines = append(lines, scan(scanners[len(scanners)-1], time.Now())...)
	}
	f.logs.send(lines)
	for _, scanner := range scanners {
		f.awaitBan(scanner)
	}
	f.wantSame(before, on(scanner, w.decisions()))
}
