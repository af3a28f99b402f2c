package netns

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// Namespace is a network namespace with its loopback interface up.
type Namespace struct{ handle *os.File }

func init() {
	// The main thread cannot be thrown away, and /proc/self shows its namespace, so no goroutine of ours may land on it.
	runtime.LockOSThread()
}

// onOwnThread runs work on a thread that ends with it.
func onOwnThread(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		err := errors.New("the work in the namespace was cut short")
		defer func() { done <- err }()
		err = work()
	}()
	return <-done
}

// New makes a namespace.
func New() (*Namespace, error) {
	n := new(Namespace)
	err := onOwnThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			n.handle, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	if err := n.IP("link set lo up"); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Do runs work in the namespace. Sockets that it opens and processes that it starts stay there.
// Goroutines that it starts are outside, so dial one literal address at a time, and give an HTTP client a dialer that calls Do.
func (n *Namespace) Do(work func() error) error {
	return onOwnThread(func() error {
		if err := unix.Setns(int(n.handle.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter a network namespace: %w", err)
		}
		return work()
	})
}

// IP runs commands of iproute2's ip in the namespace, such as "address add 192.0.2.9/24 dev eth0".
func (n *Namespace) IP(commands ...string) error {
	program, err := exec.LookPath("ip")
	if err != nil {
		program = "/usr/sbin/ip"
	}
	return n.Do(func() error {
		cmd := exec.Command(program, "-batch", "-")
		cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("ip %q: %w: %s", commands, err, output)
		}
		return nil
	})
}

// Close lets go of the namespace. It ends with its last socket and process.
func (n *Namespace) Close() error { return n.handle.Close() }

// pathOf is a path to an open file that works in child processes too.
func pathOf(file *os.File) string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()) }

// The names and addresses of a [Pair]. The names are like no real interface's.
const (
	ServerDevice = "levee-server"
	ServerIPv4   = "192.0.2.2"
	ServerIPv6   = "2001:db8:ffff::2"

	// The client's side is the server's default gateway, and so can use any address as a source.
	ClientDevice = "levee-client"
	GatewayIPv4  = "192.0.2.1"
	GatewayIPv6  = "2001:db8:ffff::1"
)

// Pair is two namespaces joined by a veth pair, and a BPF file system.
type Pair struct {
	Server, Client *Namespace
	// BPFFS is the path of the file system's root.
	BPFFS string

	mount *os.File
}

// NewPair needs root.
func NewPair() (*Pair, error) {
	server, err := New()
	if err != nil {
		return nil, err
	}
	return pairWith(server)
}

// NewPairHere makes the process's own namespace the server's. It refuses one with any interface up, as the machine's has.
func NewPairHere() (*Pair, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 {
			return nil, fmt.Errorf("this network namespace is no new one: %s is up", link.Name)
		}
	}
	server := new(Namespace)
	if server.handle, err = os.Open("/proc/self/ns/net"); err != nil {
		return nil, err
	}
	if err := server.IP("link set lo up"); err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return pairWith(server)
}

func pairWith(server *Namespace) (_ *Pair, err error) {
	p := &Pair{Server: server}
	if p.Client, err = New(); err == nil {
		err = p.Connect()
	}
	if err == nil {
		p.mount, err = mountBPFFS()
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	p.BPFFS = pathOf(p.mount)
	return p, nil
}

// Connect makes the veth pair. A test that has deleted it may call it again.
func (p *Pair) Connect() error {
	address := func(ipv4, ipv6, device string) string {
		return fmt.Sprintf("address add %s/24 dev %s\naddress add %s/64 dev %[2]s nodad\nlink set %[2]s up", ipv4, device, ipv6)
	}
	return errors.Join(
		p.Server.IP(fmt.Sprintf("link add %s type veth peer name %s netns %s", ServerDevice, ClientDevice, pathOf(p.Client.handle))),
		p.Client.IP(address(GatewayIPv4, GatewayIPv6, ClientDevice)),
		p.Server.IP(address(ServerIPv4, ServerIPv6, ServerDevice), "route add default via "+GatewayIPv4, "route add default via "+GatewayIPv6),
	)
}

// AddClients gives the client's namespace further addresses to send from.
func (p *Pair) AddClients(addresses ...string) error {
	var commands []string
	for _, address := range addresses {
		command := "address add " + address + " dev " + ClientDevice
		if strings.Contains(address, ":") {
			command += " nodad"
		}
		commands = append(commands, command)
	}
	return p.Client.IP(commands...)
}

func mountBPFFS() (*os.File, error) {
	context, err := unix.Fsopen("bpf", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make a BPF file system: %w", err)
	}
	defer unix.Close(context)
	mount := 0
	if err = unix.FsconfigCreate(context); err == nil {
		mount, err = unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("mount a BPF file system: %w", err)
	}
	return os.NewFile(uintptr(mount), "bpffs"), nil
}

// Close removes the namespaces, and all that is pinned.
func (p *Pair) Close() (err error) {
	for _, n := range []*Namespace{p.Server, p.Client} {
		if n != nil {
			err = errors.Join(err, n.Close())
		}
	}
	if p.mount != nil {
		err = errors.Join(err, p.mount.Close())
	}
	return err
}
