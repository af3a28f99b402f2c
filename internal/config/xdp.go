package config

import (
	"fmt"
	"slices"
	"time"

	"github.com/levee/levee/internal/lazyregexp"
)

// XDPAuto is the mode that takes the fastest that works.
const XDPAuto = "auto"

// maxPorts bounds each list of ports.
const maxPorts = 1024

var interfacePattern = lazyregexp.New(`^[A-Za-z0-9_][A-Za-z0-9_.@+-]{0,14}$`)

// XDP is on if it has an interface.
type XDP struct {
	Interface      string        `yaml:"interface" doc:"The network interface that clients' packets arrive on."`
	Mode           string        `yaml:"mode" enum:"auto,native,generic,nftables" doc:"With auto, the first of the others that works."`
	Sites          []string      `yaml:"sites" format:"name" doc:"The sites that the interface serves. A ban enters the kernel only if it holds for them all. By default every site, and default too."`
	Ports          []int         `yaml:"ports" min:"1" max:"65535" doc:"The TCP and UDP ports that bans and limits apply to. By default all but 22."`
	SparePorts     []int         `yaml:"spare_ports" min:"1" max:"65535" doc:"Further ports that they never apply to."`
	MaxAddresses   int           `yaml:"max_addresses" min:"1" max:"16000000" doc:"Bans on addresses in the kernel. The gate alone enforces further ones."`
	MaxNetworks    int           `yaml:"max_networks" min:"1" max:"1000000" doc:"The same for bans on networks."`
	ReconcileEvery time.Duration `yaml:"reconcile_every" min:"1s" max:"1h" doc:"How often the kernel is compared with the decisions, and repaired."`
	PinDir         string        `yaml:"pin_dir" format:"path" doc:"Folder on a BPF file system that keeps the program and its maps while levee is not running."`
	SYN            SYNLimits     `yaml:"syn" doc:"Limits on attempts to connect. A SYN must be within all three."`
}

// SYNLimits are off by default, because shared addresses exceed them.
type SYNLimits struct {
	Mode    Mode     `yaml:"mode" enum:"on,shadow,off" doc:"With shadow, excess is counted and reported, and not dropped."`
	Address SYNLimit `yaml:"address" doc:"For each address, or IPv6 /64."`
	Network SYNLimit `yaml:"network" doc:"For each /24 or /48. By default 30 a second, with a burst of 90."`
	Overall SYNLimit `yaml:"overall" doc:"For the interface. By default 5,000 a second, with a burst of 15,000."`
}

// SYNLimit is a token bucket.
type SYNLimit struct {
	Rate  float64 `yaml:"rate" min:"0.01" max:"10000000" doc:"SYNs a second."`
	Burst int     `yaml:"burst" min:"1" max:"10000000" doc:"SYNs that may come at once."`
}

func defaultXDP() XDP {
	return XDP{
		Mode: XDPAuto, MaxAddresses: 1_000_000, MaxNetworks: 65536, ReconcileEvery: 30 * time.Second, PinDir: "/sys/fs/bpf/levee",
		SYN: SYNLimits{Mode: Off, Address: SYNLimit{3, 6}, Network: SYNLimit{30, 90}, Overall: SYNLimit{5000, 15000}},
	}
}

// XDPSites names the sites that the XDP interface serves. There is at least one.
func (c *Config) XDPSites() []string {
	if len(c.XDP.Sites) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(c.XDP.Sites)))
	}
	return c.SiteNames()
}

// CheckInterface refuses what cannot be the name of a network interface.
func CheckInterface(name string) error {
	if !interfacePattern.MatchString(name) {
		return fmt.Errorf("%.40q is not the name of a network interface, such as eth0", name)
	}
	return nil
}

func (d *decoder) checkXDP(c *Config) {
	x := &c.XDP
	if err := CheckInterface(x.Interface); err != nil && x.Interface != "" {
		d.report("xdp.interface", "%v", err)
	}
	d.checkSiteNames("xdp.sites", x.Sites, c.Sites)
	if len(x.Ports) > maxPorts || len(x.SparePorts) > maxPorts {
		d.report("xdp", "ports and spare_ports may each list %d at most", maxPorts)
		return
	}
	for i, port := range x.SparePorts {
		if slices.Contains(x.Ports, port) {
			d.report(at("xdp.spare_ports", i), "%d is also in xdp.ports; list it in one of them", port)
		}
	}
}
