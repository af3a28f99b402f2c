package bpf

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/mdlayher/netlink"
	"github.com/mdlayher/netlink/nlenc"
	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/xdp/internal/filter"
)

// ErrForeign says that the pins under an interface's name are in use for another interface.
var ErrForeign = errors.New("its program is attached to an interface that was renamed, or is in another network namespace; " +
	"give each namespace its own xdp.pin_dir, or delete that folder to detach the program")

// openLink gives the pinned link, or nil if there is none or its interface is gone.
func (p pins) openLink(device string) (link.Link, filter.Mode, error) {
	pinned, err := link.LoadPinnedLink(p.link(), nil)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "", nil
	}
	if err != nil {
		return nil, "", fmt.Errorf("open the pinned link: %w", err)
	}
	mode, err := modeOf(pinned, device)
	if mode == "" {
		pinned.Close()
		if err != nil {
			err = fmt.Errorf("%s: %w", p, err)
		}
		return nil, "", err
	}
	return pinned, mode, nil
}

// modeOf gives "" for a link that is attached to nothing.
func modeOf(l link.Link, device string) (filter.Mode, error) {
	info, err := l.Info()
	if err != nil {
		return "", fmt.Errorf("read the link: %w", err)
	}
	if info.XDP() == nil || info.XDP().Ifindex == 0 {
		return "", nil
	}
	programs, err := attachedPrograms(device)
	if err != nil {
		return "", fmt.Errorf("ask what is attached to %s: %w", device, err)
	}
	if mode := programs[info.Program]; mode != "" {
		return mode, nil
	}
	return "", ErrForeign
}

// attachedPrograms asks the interface, since a link knows neither its mode nor its namespace.
func attachedPrograms(device string) (map[ebpf.ProgramID]filter.Mode, error) {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	name, err := netlink.MarshalAttributes([]netlink.Attribute{{Type: unix.IFLA_IFNAME, Data: nlenc.Bytes(device)}})
	if err != nil {
		return nil, err
	}
	replies, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.RTM_GETLINK, Flags: netlink.Request},
		Data:   append(make([]byte, unix.SizeofIfInfomsg), name...),
	})
	if errors.Is(err, unix.ENODEV) {
		return nil, nil
	}
	if err != nil || len(replies) == 0 {
		return nil, err
	}
	attributes, err := netlink.NewAttributeDecoder(replies[0].Data[unix.SizeofIfInfomsg:])
	if err != nil {
		return nil, err
	}
	modes := map[uint16]filter.Mode{unix.IFLA_XDP_DRV_PROG_ID: filter.Native, unix.IFLA_XDP_SKB_PROG_ID: filter.Generic}
	programs := map[ebpf.ProgramID]filter.Mode{}
	for attributes.Next() {
		if attributes.Type() != unix.IFLA_XDP {
			continue
		}
		attributes.Nested(func(xdp *netlink.AttributeDecoder) error {
			for xdp.Next() {
				if mode := modes[xdp.Type()]; mode != "" {
					programs[ebpf.ProgramID(xdp.Uint32())] = mode
				}
			}
			return nil
		})
	}
	return programs, attributes.Err()
}

// attach tries each mode in turn. It says why those before the one that worked did not.
func (f *Filter) attach() (passedOver, err error) {
	device, err := net.InterfaceByName(f.options.Device)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.options.Device, err)
	}
	if err := checkEthernet(device); err != nil {
		return nil, fmt.Errorf("XDP: %w", err)
	}
	flags := map[filter.Mode]link.XDPAttachFlags{filter.Native: link.XDPDriverMode, filter.Generic: link.XDPGenericMode}
	for _, mode := range f.options.Modes {
		attached, err := link.AttachXDP(link.XDPOptions{Program: f.program, Interface: device.Index, Flags: flags[mode]})
		if err == nil {
			f.link, f.mode, f.inForce = attached, mode, true
			return passedOver, nil
		}
		passedOver = errors.Join(passedOver, fmt.Errorf("%s XDP: %w", mode, explainAttach(err, device)))
	}
	return nil, passedOver
}

func checkEthernet(device *net.Interface) error {
	const ethernetAddressBytes = 6
	if len(device.HardwareAddr) != ethernetAddressBytes && device.Flags&net.FlagLoopback == 0 {
		return fmt.Errorf("%s does not carry Ethernet frames", device.Name)
	}
	return nil
}

// explainAttach makes up for the kernel, which gives a link no more than an error number.
func explainAttach(err error, device *net.Interface) error {
	const largestPlainMTU = 3498
	switch {
	case errors.Is(err, unix.EBUSY), errors.Is(err, unix.EEXIST):
		return fmt.Errorf("%s already has an XDP program (%w)", device.Name, err)
	case device.MTU > largestPlainMTU:
		return fmt.Errorf("the driver of %s refuses it, perhaps for its MTU of %d (%w)", device.Name, device.MTU, err)
	case errors.Is(err, unix.EOPNOTSUPP):
		return fmt.Errorf("the driver of %s does not support it, or not with its present offloads (%w)", device.Name, err)
	}
	return err
}

// keepAttached swaps the program in without a gap, and attaches it anew if the interface was replaced.
func (f *Filter) keepAttached() error {
	if f.link != nil {
		mode, err := modeOf(f.link, f.options.Device)
		if err != nil {
			return err
		}
		if mode == "" {
			f.link.Close()
			f.link = nil
		}
	}
	if f.link == nil {
		if _, err := f.attach(); err != nil {
			return err
		}
		return f.pinLink()
	}
	if !f.inForce {
		if err := f.link.Update(f.program); err != nil {
			return fmt.Errorf("replace the program: %w", err)
		}
		f.inForce = true
	}
	if _, err := os.Stat(f.pins.link()); err != nil {
		return f.pinLink()
	}
	return nil
}

func (f *Filter) pinLink() error {
	path := f.pins.link()
	if err := errors.Join(os.MkdirAll(string(f.pins), 0o700), f.link.Unpin(), os.RemoveAll(path), f.link.Pin(path)); err != nil {
		return fmt.Errorf("pin the link: %w", err)
	}
	return nil
}
