package bpf

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/xdp/internal/filter"
)

const onlyEntry = uint32(0)

// The values of enum port_class.
const (
	portSpared = iota
	portProtected
	portLocal
)

// ErrOtherMode refuses to change the mode of an attached program, which cannot be done without a gap.
var ErrOtherMode = errors.New("to change the mode, run levee xdp detach first")

// Options say where to attach.
type Options struct {
	Device string
	// PinDir holds a folder for each interface.
	PinDir string
	// Modes are tried in turn.
	Modes    []filter.Mode
	Capacity filter.Capacity
}

// Filter is a [filter.Filter] in XDP.
type Filter struct {
	options Options
	pins    pins
	program *ebpf.Program
	maps    map[string]*ebpf.Map
	link    link.Link
	mode    filter.Mode
	// inForce says that the link runs this program, and not an earlier process's.
	inForce  bool
	settings leveeSettings
}

// Open takes over the pinned state, or attaches a program that drops nothing yet. It says why it passed over any mode.
func Open(options Options) (_ *Filter, passedOver, err error) {
	f := &Filter{options: options, pins: pinsOf(options.PinDir, options.Device)}
	if passedOver, err = f.open(); err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, passedOver, nil
}

func (f *Filter) open() (passedOver, err error) {
	if err = filter.CheckPrivilege(filter.Native); err == nil {
		err = f.pins.checkFileSystem()
	}
	if err == nil {
		f.link, f.mode, err = f.pins.openLink(f.options.Device)
	}
	if err == nil && f.link != nil && !slices.Contains(f.options.Modes, f.mode) {
		err = fmt.Errorf("%s has levee's program in %s mode; %w", f.options.Device, f.mode, ErrOtherMode)
	}
	if err == nil {
		err = f.load(f.pins.reusable)
	}
	if err != nil {
		return nil, fmt.Errorf("XDP: %w", err)
	}
	if f.link == nil {
		if passedOver, err = f.attach(); err != nil {
			return nil, err
		}
		err = f.pinLink()
	} else if f.mode != f.options.Modes[0] {
		passedOver = fmt.Errorf("an earlier run attached in %s mode, and changing that would leave a gap", f.mode)
	}
	return passedOver, errors.Join(err, f.pins.pinMaps(f.maps, false))
}

// load makes the program, and the maps for which reusable has none.
func (f *Filter) load(reusable func(*ebpf.CollectionSpec) map[string]*ebpf.Map) error {
	spec, err := loadLevee()
	if err != nil {
		return err
	}
	for list, name := range listMaps {
		spec.Maps[name].MaxEntries = uint32(f.options.Capacity[list])
	}
	options := ebpf.CollectionOptions{MapReplacements: reusable(spec)}
	for _, m := range options.MapReplacements {
		defer m.Close()
	}
	loaded, err := ebpf.NewCollectionWithOptions(spec, options)
	if errors.Is(err, unix.EINVAL) {
		// Before Linux 5.18 no program takes jumbo frames.
		spec.Programs[leveeProgLevee].Flags &^= unix.BPF_F_XDP_HAS_FRAGS
		loaded, err = ebpf.NewCollectionWithOptions(spec, options)
	}
	if err != nil {
		return fmt.Errorf("load the program, which needs Linux 5.13 or later: %w", err)
	}
	f.program, f.maps = loaded.Programs[leveeProgLevee], loaded.Maps
	return f.maps[leveeMapSettings].Lookup(onlyEntry, &f.settings)
}

// Capacity is what was asked for.
func (f *Filter) Capacity() filter.Capacity { return f.options.Capacity }

// Apply implements [filter.Filter].
func (f *Filter) Apply(rules filter.Rules) error {
	if err := f.configure(rules); err != nil {
		return err
	}
	if err := f.keepAttached(); err != nil {
		return err
	}
	return errors.Join(f.pins.pinMaps(f.maps, true), f.pins.removeOtherLayouts())
}

func (f *Filter) configure(rules filter.Rules) error {
	s, everyPort := &f.settings, len(rules.Ports) == 0
	s.DropBans, s.CountSyns, s.DropSyns, s.DropEcho = flag(rules.DropBans), flag(rules.CountSYNs), flag(rules.DropSYNs), flag(everyPort)
	s.HasNetworks = flag(!errors.Is(f.maps[leveeMapNetworks].NextKey(nil, new(leveePrefix)), ebpf.ErrKeyNotExist))
	for scope, limit := range rules.Limits {
		if rules.CountSYNs {
			cost := uint64(float64(time.Second) / limit.PerSecond)
			s.Limits[scope].CostNs, s.Limits[scope].CreditNs = cost, cost*uint64(limit.Burst-1)
		}
	}
	for port := range s.Ports {
		switch {
		case !everyPort:
			s.Ports[port] = portSpared
		case port >= int(rules.Local[0]) && port <= int(rules.Local[1]):
			s.Ports[port] = portLocal
		default:
			s.Ports[port] = portProtected
		}
	}
	for _, port := range rules.Ports {
		s.Ports[port] = portProtected
	}
	for _, port := range rules.Spared {
		s.Ports[port] = portSpared
	}
	return f.writeSettings()
}

// writeSettings also begins a new edition of the allowlist. The clock numbers them, so none repeats after a restart.
func (f *Filter) writeSettings() error {
	f.settings.AllowEdition = max(uint64(kernelNow()), f.settings.AllowEdition+1)
	if err := f.maps[leveeMapSettings].Put(onlyEntry, &f.settings); err != nil {
		return fmt.Errorf("write the settings: %w", err)
	}
	return nil
}

// State implements [filter.Filter].
func (f *Filter) State() (filter.State, error) {
	var pause leveePause
	var perCPU []leveeCounters
	err := errors.Join(f.maps[leveeMapPause].Lookup(onlyEntry, &pause), f.maps[leveeMapCounters].Lookup(onlyEntry, &perCPU))
	state := filter.State{Mode: f.mode, Paused: pause.Paused != 0}
	for _, counters := range perCPU {
		state.Banned += counters.Banned
		state.SYNDrops += counters.SynDrops
		for scope, excess := range counters.Excess {
			state.Excess[scope] += excess
		}
	}
	return state, err
}

// Close implements [filter.Filter].
func (f *Filter) Close() error {
	err := f.program.Close()
	if f.link != nil {
		err = errors.Join(err, f.link.Close())
	}
	for _, m := range f.maps {
		err = errors.Join(err, m.Close())
	}
	return err
}

func flag(on bool) uint8 {
	if on {
		return 1
	}
	return 0
}
