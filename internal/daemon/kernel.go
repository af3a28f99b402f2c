package daemon

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/xdp"
)

// kernel is the [layer] that drops banned clients' packets.
type kernel struct {
	*xdp.Enforcer
	// bursts is nil unless SYNs are counted.
	bursts *burstRelay
}

// openKernel lets levee go on without the filter, unless that is all that it is here for.
func (d *Daemon) openKernel(settings *config.Config) (err error) {
	if settings.XDP.Interface == "" {
		return nil
	}
	k, options := &kernel{}, xdp.Options{Settings: settings, Log: d.log, Now: d.now}
	if settings.XDP.SYN.Mode != config.Off {
		if k.bursts, err = d.openBurstRelay(); err != nil {
			return err
		}
		options.OnBursts = k.bursts.offer
	}
	if k.Enforcer, d.unattached = xdp.Open(options); d.unattached == nil {
		d.kernel, d.enforcers.layers = k, append(d.enforcers.layers, k)
		return nil
	}
	if k.bursts.close(); d.options.Edge != nil && d.gate == nil {
		return d.unattached
	}
	d.log.Warn(d.unattachedWarning())
	return nil
}

func (d *Daemon) unattachedWarning() string {
	rest := "the gate goes on enforcing"
	if d.gate == nil {
		rest = "detection goes on"
	}
	return fmt.Sprintf("no ban enters the kernel until levee is restarted, and %s: %s", rest, oneLine(d.unattached))
}

// Sync implements [redisstore.SyncSink], so that the roster waits for the kernel.
func (e *enforcers) Sync(ctx context.Context) error {
	if err := problemOf(&e.pauser.kernelErr); err != nil && e.pauser.inForce() != nil {
		return err
	}
	for _, l := range e.layers {
		if k, ok := l.(*kernel); ok {
			return k.Sync(ctx)
		}
	}
	return nil
}

// place names the filter, as in "XDP on eth0".
func (k *kernel) place() string {
	s := k.Status()
	if s.Mode == string(xdp.LayerNFTables) {
		return "nftables on " + s.Interface
	}
	return s.Mode + " XDP on " + s.Interface
}

// kernelMark ends a filter's description, and tells other processes that an enforcer has one.
const kernelMark = " (bans only)"

func (k *kernel) describe() string { return k.place() + kernelMark }

func (k *kernel) configure(settings *config.Config, _ *crawlers.Ranges) error {
	k.Configure(settings)
	return nil
}

func (k *kernel) start() error { return nil }

// run leaves the bans in the kernel.
func (k *kernel) run(ctx context.Context) error {
	var relaying sync.WaitGroup
	if k.bursts != nil {
		relaying.Go(func() { k.bursts.run(ctx) })
	}
	k.Run(ctx)
	relaying.Wait()
	k.bursts.close()
	return k.Close()
}

func (k *kernel) abandon() {
	k.bursts.close()
	k.Close()
}

// kernelStatus is nil without an interface. Call it only once there is a snapshot.
func (d *Daemon) kernelStatus() *admin.Kernel {
	switch k := d.kernel; {
	case d.unattached != nil:
		return &admin.Kernel{Status: xdp.Status{Interface: d.settings.Load().XDP.Interface}, Unattached: oneLine(d.unattached)}
	case k == nil:
		return nil
	case k.bursts == nil:
		return &admin.Kernel{Status: k.Status()}
	default:
		return &admin.Kernel{Status: k.Status(), BurstsSent: k.bursts.sent.Load(), BurstsLost: k.bursts.lost.Load()}
	}
}

// addKernelWarnings gives no key to what the filter logs itself.
func (d *Daemon) addKernelWarnings(l *warningList) {
	k := d.kernelStatus()
	if k == nil {
		// Without the right to look there, levee could not have left anything either.
		pins, _ := os.ReadDir(d.settings.Load().XDP.PinDir)
		for _, pin := range pins {
			l.add("kernel left "+pin.Name(), "this levee does not look after the packet filter on %[1]s, so its orders do not reach those bans; "+
				"if no other levee does, add --xdp %[1]s or run levee xdp detach %[1]s", pin.Name())
		}
		return
	}
	if k.Unattached != "" {
		l.add("", "%s", d.unattachedWarning())
		return
	}
	if k.ReconciledAt.IsZero() && k.Failure == "" && d.now().Sub(d.started) > maxLag {
		l.add("kernel waits", "until the decisions are read, the kernel keeps the last run's bans and xdp settings")
	}
	if k.Failure != "" {
		l.add("", "the kernel's packet filter is out of step, and is tried again each second: %s", k.Failure)
	}
	if k.Overflow > 0 {
		l.add("", "the kernel's map is full, so some bans (%d) hold only at a gate; raise xdp.max_addresses or xdp.max_networks", k.Overflow)
	}
	if k.Paused && d.pauser.inForce() == nil {
		l.add("kernel paused", "the kernel's packet filter is paused, and drops nothing")
	}
	if k.BurstsLost > 0 {
		l.add("bursts lost", "reports of excess SYNs (%d) have not reached detection", k.BurstsLost)
	}
	if settings := d.settings.Load(); len(settings.XDPSites()) > 1 && len(settings.XDP.Sites) == 0 {
		l.add("kernel sites", "%s is taken to serve every site and default, so a ban on one site stays out of the kernel; name its sites in xdp.sites", k.Interface)
	}
}
