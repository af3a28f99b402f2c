package bpf

import (
	"fmt"
	"net"

	"github.com/cilium/ebpf"

	"github.com/levee/levee/internal/xdp/internal/filter"
)

// CheckPinDir says why an interface's state could not be pinned under a folder.
func CheckPinDir(root, device string) error { return pinsOf(root, device).checkFileSystem() }

// CheckProgram has the kernel's verifier read the program, with the smallest maps, and drops it again.
func CheckProgram() error {
	f := &Filter{options: Options{Capacity: filter.Capacity{filter.Allowed: 1, filter.Addresses: 1, filter.Networks: 1}}}
	defer f.Close()
	return f.load(func(*ebpf.CollectionSpec) map[string]*ebpf.Map { return nil })
}

// CheckDevice says why the program could not be attached. It gives the mode of one that levee has there already.
func CheckDevice(root string, device *net.Interface) (filter.Mode, error) {
	if err := checkEthernet(device); err != nil {
		return "", err
	}
	p := pinsOf(root, device.Name)
	if found, _ := p.exists(); found { // A folder that cannot be read fails CheckPinDir.
		pinned, mode, err := p.openLink(device.Name)
		if pinned != nil {
			return mode, pinned.Close()
		} else if err != nil {
			return "", err
		}
	}
	programs, err := attachedPrograms(device.Name)
	for id, mode := range programs {
		return "", fmt.Errorf("%s already has an XDP program, with id %d in %s mode, and levee never replaces one", device.Name, id, mode)
	}
	return "", err
}
