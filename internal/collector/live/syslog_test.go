package live

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/levee/levee/internal/collector"
)

func syslogMessage(n int) string {
	return "<190>Mar 14 09:26:53 web1 nginx: " + strings.TrimSpace(line(n))
}

func counted(text string) string { return fmt.Sprint(len(text), " ", text) }

func newSyslog(t *testing.T, senders ...netip.Prefix) *Syslog {
	t.Helper()
	source, err := NewSyslog(SyslogOptions{Listen: "127.0.0.1:0", Senders: senders, Input: collector.Options{TrustIdentity: true}})
	must(t, err)
	return source
}

func dial(t *testing.T, network string, addr net.Addr, text string) net.Conn {
	t.Helper()
	conn, err := net.Dial(network, addr.String())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	if text != "" {
		_, err = io.WriteString(conn, text)
		must(t, err)
	}
	return conn
}

func wantClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	must(t, conn.SetReadDeadline(time.Now().Add(patience)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("got %v, want the connection closed", err)
	}
}

func TestSyslogFramings(t *testing.T) {
	source := newSyslog(t)
	r := run(t, source, 100)
	long := "<190>" + strings.Repeat("x", 2*collector.MaxLineBytes)
	conn := dial(t, "tcp", source.Addr(), syslogMessage(1)+"\r\n"+counted(syslogMessage(2))+counted(long)+
		counted(syslogMessage(3)+"\n")+"\n"+long+"\n"+line(4)+counted(syslogMessage(0))[:50])
	must(t, conn.Close())
	got := r.take(t, 7)
	wantSpan(t, numbers(got.Events), 1, 4)
	var causes []string
	for _, problem := range got.Problems {
		causes = append(causes, problem.Cause)
	}
	if tooLong := collector.ErrTooLong.Error(); !slices.Equal(causes, []string{tooLong, tooLong, errCutShort.Error()}) {
		t.Errorf("causes %q", causes)
	}
	dial(t, "udp", source.Addr(), syslogMessage(5)+"\x00")
	if got := r.take(t, 1); len(got.Events) != 1 || got.Events[0].ClientUnverified {
		t.Errorf("a datagram from loopback gave %+v", got)
	}
}

func TestSyslogRefusesOtherSenders(t *testing.T) {
	source := newSyslog(t, netip.MustParsePrefix("192.0.2.0/24"))
	run(t, source, 100)
	dial(t, "udp", source.Addr(), syslogMessage(1))
	wantClosed(t, dial(t, "tcp", source.Addr(), ""))
	eventually(t, "both are refused", func() bool { return source.Status().Refused == 2 })
	if status := source.Status(); status.Lines != 0 || !strings.Contains(status.LastError, "127.0.0.1") {
		t.Errorf("status %+v", status)
	}
}

// These datagrams enter just behind the socket, because tests send from loopback only.
func TestSyslogDistrustsRemoteDatagrams(t *testing.T) {
	remote := netip.MustParseAddrPort("[::ffff:192.0.2.1]:514")
	byDefault := newSyslog(t)
	byDefault.queueDatagram([]byte(syslogMessage(1)), remote)
	if must(t, byDefault.Close()); byDefault.Status().Refused != 1 {
		t.Error("by default a remote sender was admitted")
	}
	source := newSyslog(t, netip.MustParsePrefix("192.0.2.0/24"))
	source.queueDatagram([]byte(syslogMessage(1)), remote)
	source.tcpQueue <- message{frame{text: syslogMessage(2)}, sender{addr: remote.Addr().Unmap()}}
	events := run(t, source, 100).take(t, 2).Events
	if len(events) != 2 {
		t.Fatalf("got %+v", events)
	}
	for _, event := range events {
		if byUDP := event.Path == "/1"; event.ClientUnverified != byUDP || event.Authenticated == byUDP {
			t.Errorf("got %+v", event)
		}
	}
}

func TestSyslogIsBoundedAndDrainsItsQueue(t *testing.T) {
	source := newSyslog(t)
	peer := netip.MustParseAddr("127.0.0.1")
	for n := range udpQueueLength + 7 {
		source.queueDatagram([]byte(syslogMessage(n+1)), netip.AddrPortFrom(peer, 514))
		peer = peer.Next()
	}
	if status := source.Status(); status.Dropped != 7 || status.BacklogBytes == 0 {
		t.Errorf("status %+v", status)
	}
	var all Batch
	must(t, source.Run(cancelled(t), func(batch Batch) error {
		merge(&all, batch)
		return nil
	}))
	wantSpan(t, numbers(all.Events), 1, udpQueueLength)
	if len(source.parsers) != maxSenders || source.Status().BacklogBytes != 0 {
		t.Errorf("%d parsers, status %+v", len(source.parsers), source.Status())
	}
}

func TestSyslogLimitsConnections(t *testing.T) {
	source := newSyslog(t)
	r := run(t, source, maxConnections)
	for n := range maxConnections {
		dial(t, "tcp", source.Addr(), line(n))
	}
	r.take(t, maxConnections)
	wantClosed(t, dial(t, "tcp", source.Addr(), ""))

	impatient := newSyslog(t)
	impatient.idleTime = time.Millisecond
	run(t, impatient, 1)
	wantClosed(t, dial(t, "tcp", impatient.Addr(), ""))
}

func TestBusyPortIsAnErrorAtStart(t *testing.T) {
	first := newSyslog(t)
	defer first.Close()
	_, err := NewSyslog(SyslogOptions{Listen: first.Addr().String()})
	wantError(t, err, "address already in use")
	_, err = NewHTTP(HTTPOptions{Listen: first.Addr().String(), Token: token})
	wantError(t, err, "address already in use")
}

func readFrames(t *testing.T, input io.Reader) (frames []frame) {
	reader := bufio.NewReaderSize(input, 16)
	for {
		f, err := readSyslogFrame(reader)
		if f.text != "" {
			frames = append(frames, f)
		} else if err == nil {
			t.Fatal("an empty frame made no progress")
		}
		if err != nil {
			return frames
		}
	}
}

func FuzzSyslogFraming(f *testing.F) {
	for _, seed := range []string{"", "5 <1>ab3 <2>", "<1>a\n<2>b", "999999999 <", "9999999999 <1>\n", "0 <", "12", "3 ", line(1)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		whole := readFrames(t, strings.NewReader(input))
		if trickled := readFrames(t, iotest.OneByteReader(strings.NewReader(input))); !slices.Equal(whole, trickled) {
			t.Errorf("%#v at once, %#v byte by byte", whole, trickled)
		}
		rest := input
		for _, f := range whole {
			var found bool
			if _, rest, found = strings.Cut(rest, f.text); !found || len(f.text) > int(chunkBytes) {
				t.Fatalf("frame %q is invented or too long", f.text)
			}
		}
		if text := "<" + input; len(text) <= collector.MaxLineBytes {
			if got := readFrames(t, strings.NewReader(counted(text)+counted(text))); !slices.Equal(got, []frame{{text: text}, {text: text}}) {
				t.Errorf("counted twice, %q gave %#v", text, got)
			}
		}
	})
}
