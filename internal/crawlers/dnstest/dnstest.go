// Package dnstest is a DNS server on loopback for tests.
package dnstest

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// Fault is a way in which the server fails to answer.
type Fault int

// The faults.
const (
	None Fault = iota
	// Silence never answers, so the resolver times out.
	Silence
	// ServerFailure answers SERVFAIL at once.
	ServerFailure
)

// Server answers from its records, and NXDOMAIN for any other name. It can be changed while it runs.
type Server struct {
	conn net.PacketConn

	mu      sync.Mutex
	records map[string][]dnsmessage.ResourceBody
	faults  map[string]Fault
	queries []string
}

// New starts a server that stops when the test ends.
func New(tb testing.TB) *Server {
	tb.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	s := &Server{conn: conn, records: map[string][]dnsmessage.ResourceBody{}, faults: map[string]Fault{}}
	var serving sync.WaitGroup
	serving.Go(s.serve)
	tb.Cleanup(func() {
		conn.Close()
		serving.Wait()
	})
	return s
}

// Resolver sends every query to this server, whatever the host's settings name.
func (s *Server) Resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", s.conn.LocalAddr().String())
	}}
}

// AddHost adds matching reverse and forward records, as a real crawler has.
func (s *Server) AddHost(addr, name string) {
	s.AddReverse(addr, name)
	s.AddForward(name, addr)
}

// AddReverse adds a PTR record, which the owner of any address can do.
func (s *Server) AddReverse(addr, name string) {
	s.add(addr, &dnsmessage.PTRResource{PTR: dnsmessage.MustNewName(strings.TrimSuffix(name, ".") + ".")})
}

// AddForward adds an A or AAAA record.
func (s *Server) AddForward(name, addr string) {
	if a := netip.MustParseAddr(addr); a.Is4() {
		s.add(name, &dnsmessage.AResource{A: a.As4()})
	} else {
		s.add(name, &dnsmessage.AAAAResource{AAAA: a.As16()})
	}
}

// SetFault makes queries about a name, or reverse queries about an address, fail.
func (s *Server) SetFault(nameOrAddr string, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[ownerName(nameOrAddr)] = fault
}

// Queries lists the names asked about so far, in lower case and with a final dot.
func (s *Server) Queries() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.queries)
}

func (s *Server) add(nameOrAddr string, record dnsmessage.ResourceBody) {
	s.mu.Lock()
	defer s.mu.Unlock()
	owner := ownerName(nameOrAddr)
	s.records[owner] = append(s.records[owner], record)
}

func (s *Server) serve() {
	packet := make([]byte, 4096)
	for {
		n, peer, err := s.conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:n]) != nil || len(query.Questions) != 1 {
			continue
		}
		if reply, ok := s.answer(query); ok {
			if data, err := reply.Pack(); err == nil {
				_, _ = s.conn.WriteTo(data, peer) // To the resolver a lost reply is a timeout.
			}
		}
	}
}

func (s *Server) answer(query dnsmessage.Message) (dnsmessage.Message, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	question := query.Questions[0]
	name := strings.ToLower(question.Name.String())
	s.queries = append(s.queries, name)
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RecursionAvailable: true},
		Questions: query.Questions,
	}
	switch {
	case s.faults[name] == Silence:
		return reply, false
	case s.faults[name] == ServerFailure:
		reply.RCode = dnsmessage.RCodeServerFailure
		return reply, true
	case s.records[name] == nil:
		reply.RCode = dnsmessage.RCodeNameError
	}
	for _, record := range s.records[name] {
		if typeOf(record) == question.Type {
			header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 60}
			reply.Answers = append(reply.Answers, dnsmessage.Resource{Header: header, Body: record})
		}
	}
	return reply, true
}

func typeOf(record dnsmessage.ResourceBody) dnsmessage.Type {
	switch record.(type) {
	case *dnsmessage.AResource:
		return dnsmessage.TypeA
	case *dnsmessage.AAAAResource:
		return dnsmessage.TypeAAAA
	default:
		return dnsmessage.TypePTR
	}
}

// ownerName is the name under which DNS keeps the records of a host name or an address.
func ownerName(nameOrAddr string) string {
	addr, err := netip.ParseAddr(nameOrAddr)
	if err != nil {
		return strings.ToLower(strings.TrimSuffix(nameOrAddr, ".")) + "."
	}
	var name strings.Builder
	for _, b := range slices.Backward(addr.AsSlice()) {
		if addr.Is4() {
			fmt.Fprintf(&name, "%d.", b)
		} else {
			fmt.Fprintf(&name, "%x.%x.", b&0xf, b>>4)
		}
	}
	if addr.Is4() {
		return name.String() + "in-addr.arpa."
	}
	return name.String() + "ip6.arpa."
}
