package netns

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/testenv/frame"
)

// Dial connects from one of the namespace's addresses to a literal one. An empty source leaves the choice to the kernel.
func (n *Namespace) Dial(ctx context.Context, source, target string) (conn net.Conn, err error) {
	var from netip.AddrPort
	to, err := netip.ParseAddrPort(target)
	if err == nil && source != "" {
		from, err = netip.ParseAddrPort(net.JoinHostPort(source, "0"))
	}
	if err != nil {
		return nil, err
	}
	err = n.Do(func() error {
		tcp, err := new(net.Dialer).DialTCP(ctx, "tcp", from, to)
		if err == nil {
			conn = tcp
		}
		return err
	})
	return conn, err
}

// Listen listens for TCP in the namespace.
func (n *Namespace) Listen(address string) (listener net.Listener, err error) {
	err = n.Do(func() error {
		listener, err = net.Listen("tcp", address)
		return err
	})
	return listener, err
}

// window is how many frames are under way at once. A veth's ring holds 256.
const window = 64

// exchanges tells the frames of concurrent calls apart.
var exchanges atomic.Uint32

// Deliver sends frames from the client, and says of each whether it got past the server's filters.
// A frame's VLAN tags must have id 0, which the kernel takes off by itself.
func (p *Pair) Deliver(frames ...[]byte) (passed []bool, err error) {
	// A socket for one protocol sees a frame after all filters. One for every protocol would see it before nftables.
	var taps []int
	defer func() {
		for _, tap := range taps {
			unix.Close(tap)
		}
	}()
	err = p.Server.Do(func() error {
		for _, protocol := range []uint16{unix.ETH_P_IP, unix.ETH_P_IPV6} {
			tap, err := PacketSocket(ServerDevice, protocol)
			if err != nil {
				return err
			}
			taps = append(taps, tap)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = p.withSender(func(sender int) error {
		for part := range slices.Chunk(frames, window) {
			arrived, err := exchange(sender, taps, part)
			if passed = append(passed, arrived...); err != nil {
				return err
			}
		}
		return nil
	})
	return passed, err
}

// Flood sends frames from the client as fast as one core can. It calls next for each.
func (p *Pair) Flood(count int, next func() []byte) error {
	return p.withSender(func(sender int) error {
		for range count {
			// A veth gives the sender this error when its ring is full.
			if _, err := unix.Write(sender, next()); err != nil && !errors.Is(err, unix.ENOBUFS) {
				return fmt.Errorf("send a frame: %w", err)
			}
		}
		return nil
	})
}

func (p *Pair) withSender(work func(socket int) error) error {
	return p.Client.Do(func() error {
		sender, err := PacketSocket(ClientDevice, 0)
		if err != nil {
			return err
		}
		defer unix.Close(sender)
		if err := stayOnOneCPU(); err != nil {
			return err
		}
		return work(sender)
	})
}

// stayOnOneCPU keeps the calling thread's frames in order.
func stayOnOneCPU() error {
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	one.Set(cpu)
	return unix.SchedSetaffinity(0, &one)
}

// exchange numbers frames in their source MAC, and follows them with two that no filter drops. So it need not wait for a time.
func exchange(sender int, taps []int, frames [][]byte) ([]bool, error) {
	const experimental = 253
	mark := string(binary.BigEndian.AppendUint32([]byte{2}, exchanges.Add(1)))
	ends := [][]byte{frame.Frame{Source: GatewayIPv4, Protocol: experimental}.Bytes(), frame.Frame{Source: GatewayIPv6, Protocol: experimental}.Bytes()}
	for number, data := range slices.Concat(frames, ends) {
		data = slices.Clone(data)
		copy(data[6:], append([]byte(mark), byte(number)))
		if _, err := unix.Write(sender, data); err != nil {
			return nil, fmt.Errorf("send a frame: %w", err)
		}
	}
	arrived, buffer := make([]bool, len(frames)), make([]byte, 14)
	for _, tap := range taps {
		for ended := false; !ended; {
			_, from, err := unix.Recvfrom(tap, buffer, 0)
			if errors.Is(err, unix.EINTR) {
				continue
			}
			if err != nil {
				return nil, fmt.Errorf("wait for a frame that should always pass: %w", err)
			}
			if link, ok := from.(*unix.SockaddrLinklayer); ok && string(link.Addr[:len(mark)]) == mark {
				number := int(link.Addr[len(mark)])
				if ended = number >= len(frames); !ended {
					arrived[number] = true
				}
			}
		}
	}
	return arrived, nil
}

// PacketSocket opens a raw socket on a device of the calling thread's namespace. With the protocol 0 it only sends.
func PacketSocket(device string, protocol uint16) (int, error) {
	link, err := net.InterfaceByName(device)
	if err != nil {
		return 0, err
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	inNetworkOrder := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, protocol))
	err = errors.Join(
		unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 10}),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 1<<20),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: inNetworkOrder, Ifindex: link.Index}),
	)
	if err != nil {
		return 0, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}
