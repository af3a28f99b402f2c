package live

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/collector"
)

const (
	maxConnections = 256
	syslogIdleTime = 15 * time.Minute
	maxSenders     = 1024
	// UDP cannot be slowed, so its queue is long. TCP waits instead.
	udpQueueLength = 32_768
	tcpQueueLength = 64
	udpQueueBytes  = 16 << 20
	udpSocketBytes = 4 << 20
	batchLines     = 1024
	batchBytes     = 1 << 20
	// socketRetry is the pause after a socket error such as running out of descriptors.
	socketRetry = 100 * time.Millisecond
)

// SyslogOptions configure a Syslog.
type SyslogOptions struct {
	// Listen is the host and port for both UDP and TCP.
	Listen string
	// Senders are the peers that may send. By default they are the loopback addresses.
	Senders []netip.Prefix
	Input   collector.Options
}

// Syslog takes log lines as syslog messages.
type Syslog struct {
	meter
	options  SyslogOptions
	udp      *net.UDPConn
	tcp      *net.TCPListener
	idleTime time.Duration

	udpQueue, tcpQueue chan message
	queuedUDPBytes     atomic.Int64
	parsers            map[sender]*collector.Parser
}

// sender has the transport, so that a forged datagram cannot change how a connection's lines are read.
type sender struct {
	addr netip.Addr
	udp  bool
}

type message struct {
	frame
	from sender
}

// NewSyslog binds the port. Call Run or Close to release it.
func NewSyslog(options SyslogOptions) (*Syslog, error) {
	s := &Syslog{
		meter: meter{name: "syslog " + options.Listen, now: time.Now}, options: options, idleTime: syslogIdleTime,
		udpQueue: make(chan message, udpQueueLength), tcpQueue: make(chan message, tcpQueueLength),
		parsers: map[sender]*collector.Parser{},
	}
	_, err := collector.NewParser(options.Input)
	if err == nil {
		s.tcp, s.udp, err = listenOnBoth(options.Listen)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	_ = s.udp.SetReadBuffer(udpSocketBytes) // The system may allow less, which only makes bursts likelier to overflow.
	return s, nil
}

func listenOnBoth(address string) (*net.TCPListener, *net.UDPConn, error) {
	want, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, nil, err
	}
	for triesLeft := 10; ; triesLeft-- {
		tcp, err := net.ListenTCP("tcp", want)
		if err != nil {
			return nil, nil, err
		}
		udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: want.IP, Zone: want.Zone, Port: tcp.Addr().(*net.TCPAddr).Port})
		if err == nil {
			return tcp, udp, nil
		}
		tcp.Close()
		// A port that the system picked as free for TCP may be taken for UDP.
		if want.Port != 0 || triesLeft == 0 {
			return nil, nil, err
		}
	}
}

// Addr is the bound address. UDP has the same one.
func (s *Syslog) Addr() net.Addr { return s.tcp.Addr() }

// Close releases the port of a Syslog that is not going to run.
func (s *Syslog) Close() error { return errors.Join(s.tcp.Close(), s.udp.Close()) }

// Status implements Source.
func (s *Syslog) Status() Status {
	status := s.meter.Status()
	status.BacklogBytes = s.queuedUDPBytes.Load()
	return status
}

// Run implements Source. When the context ends, it delivers what is queued before it returns.
func (s *Syslog) Run(ctx context.Context, deliver func(Batch) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var readers sync.WaitGroup
	readers.Go(func() { s.readDatagrams(ctx) })
	readers.Go(func() { s.accept(ctx, &readers) })
	var err error
	for err == nil && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case m := <-s.udpQueue:
			err = s.deliverFrom(m, deliver)
		case m := <-s.tcpQueue:
			err = s.deliverFrom(m, deliver)
		}
	}
	cancel()
	s.Close()
	readers.Wait()
	for err == nil {
		m, ok := s.queued()
		if !ok {
			break
		}
		err = s.deliverFrom(m, deliver)
	}
	return err
}

func (s *Syslog) queued() (m message, ok bool) {
	select {
	case m = <-s.udpQueue:
	case m = <-s.tcpQueue:
	default:
		return m, false
	}
	return m, true
}

// deliverFrom makes a batch of a message and those already waiting behind it.
func (s *Syslog) deliverFrom(m message, deliver func(Batch) error) error {
	var batch Batch
	format, size, began := "", 0, time.Now()
	for ok := true; ok; m, ok = s.queued() {
		parser, err := s.parserFor(m.from)
		if err != nil {
			return err
		}
		if m.from.udp {
			s.queuedUDPBytes.Add(-int64(len(m.text)))
		}
		first := len(batch.Events)
		// Some senders end a message with a NUL.
		batch.addFrame(parser, frame{strings.TrimRight(m.text, "\x00\r\n"), m.problem})
		for i := first; i < len(batch.Events); i++ {
			format = parser.Format()
			if m.from.udp && !m.from.addr.IsLoopback() {
				// Anyone can send a datagram in an allowed sender's name.
				batch.Events[i].ClientUnverified, batch.Events[i].Authenticated = true, false
			}
		}
		if size += len(m.text) + 1; size >= batchBytes || batch.Lines >= batchLines {
			break
		}
	}
	if batch.Lines == 0 {
		return nil
	}
	batch.parsedSince(began)
	return s.send(batch, format, deliver)
}

// parserFor evicts at random when full. The evicted sender's format is then detected anew.
func (s *Syslog) parserFor(from sender) (*collector.Parser, error) {
	if parser := s.parsers[from]; parser != nil {
		return parser, nil
	}
	parser, err := collector.NewParser(s.options.Input)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	if len(s.parsers) >= maxSenders {
		for victim := range s.parsers {
			delete(s.parsers, victim)
			break
		}
	}
	s.parsers[from] = parser
	return parser, nil
}

// admit checks a peer against the senders, and counts a refusal.
func (s *Syslog) admit(peer netip.AddrPort) (netip.Addr, bool) {
	addr := peer.Addr().Unmap().WithZone("")
	senders := s.options.Senders
	if len(senders) == 0 && addr.IsLoopback() || slices.ContainsFunc(senders, func(p netip.Prefix) bool { return p.Contains(addr) }) {
		return addr, true
	}
	s.refuse(fmt.Errorf("refused %s, which is not among the senders", addr))
	return addr, false
}

func (s *Syslog) readDatagrams(ctx context.Context) {
	packet := make([]byte, 64<<10)
	for {
		n, peer, err := s.udp.ReadFromUDPAddrPort(packet)
		if err == nil {
			s.queueDatagram(packet[:n], peer)
		} else if !s.pauseAfter(ctx, err) {
			return
		}
	}
}

func (s *Syslog) queueDatagram(packet []byte, peer netip.AddrPort) {
	addr, ok := s.admit(peer)
	if !ok {
		return
	}
	if s.queuedUDPBytes.Add(int64(len(packet))) <= udpQueueBytes {
		select {
		case s.udpQueue <- message{frame{text: string(packet)}, sender{addr, true}}:
			return
		default:
		}
	}
	s.queuedUDPBytes.Add(-int64(len(packet)))
	s.update(func(status *Status) { status.Dropped++ })
}

// pauseAfter notes a socket's error and says whether to try again.
func (s *Syslog) pauseAfter(ctx context.Context, err error) bool {
	if errors.Is(err, net.ErrClosed) {
		return false
	}
	s.fail(err)
	select {
	case <-ctx.Done():
		return false
	case <-time.After(socketRetry):
		return true
	}
}

func (s *Syslog) accept(ctx context.Context, readers *sync.WaitGroup) {
	var open atomic.Int32
	for {
		conn, err := s.tcp.AcceptTCP()
		if err != nil {
			if s.pauseAfter(ctx, err) {
				continue
			}
			return
		}
		addr, ok := s.admit(conn.RemoteAddr().(*net.TCPAddr).AddrPort())
		if ok && open.Load() >= maxConnections {
			s.refuse(fmt.Errorf("refused %s, because %d connections are open", addr, maxConnections))
			ok = false
		}
		if !ok {
			conn.Close()
			continue
		}
		open.Add(1)
		readers.Go(func() {
			defer open.Add(-1)
			s.readConnection(ctx, conn, sender{addr: addr})
		})
	}
}

func (s *Syslog) readConnection(ctx context.Context, conn net.Conn, from sender) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	reader := bufio.NewReaderSize(conn, readBufferBytes)
	for {
		// The deadline is for a whole message, so trickling bytes does not hold a connection.
		_ = conn.SetReadDeadline(time.Now().Add(s.idleTime))
		f, err := readSyslogFrame(reader)
		if f.text != "" {
			select {
			case s.tcpQueue <- message{f, from}:
			case <-ctx.Done():
				return
			}
		}
		if err != nil {
			return
		}
	}
}
