package xdp

import (
	"path/filepath"
	"testing"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/internal/testenv/frame"
	"github.com/levee/levee/internal/testenv/netns"
	"github.com/levee/levee/schemas"
)

// rig is an enforcer on the server's end of a veth pair. Tests take Run's steps one by one.
type rig struct {
	*Enforcer
	*netns.Pair
	clock
	t        *testing.T
	mode     string
	settings *config.Config
	bursts   []schemas.Event
}

// inEachMode runs a test of the contract that all three modes keep.
func inEachMode(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, mode := range []string{"native", "generic", "nftables"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, mode))
		})
	}
}

func newRig(t *testing.T, mode string) *rig {
	r := &rig{Pair: testenv.Network(t), t: t, mode: mode}
	r.settings = enforcing(func(c *config.Config) {
		c.XDP.Interface, c.XDP.Mode, c.XDP.PinDir, c.XDP.MaxAddresses = netns.ServerDevice, mode, filepath.Join(r.BPFFS, "levee"), 1000
	})
	t.Cleanup(r.stop)
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) inServer(work func()) {
	r.t.Helper()
	r.check(r.Server.Do(func() error { work(); return nil }))
}

func (r *rig) tryOpen() error {
	r.stop()
	settings := *r.settings
	return r.Server.Do(func() (err error) {
		r.Enforcer, err = Open(Options{Settings: &settings, Now: r.now, OnBursts: func(f []schemas.Event) { r.bursts = append(r.bursts, f...) }})
		return err
	})
}

// open starts an enforcer that does not yet know the decisions.
func (r *rig) open() {
	r.t.Helper()
	r.check(r.tryOpen())
	r.settle()
}

func (r *rig) start(decisions ...*schemas.Decision) {
	r.t.Helper()
	r.open()
	r.Reset(decisions)
	r.settle()
	if mode := r.Status().Mode; mode != r.mode && r.mode != config.XDPAuto {
		r.t.Fatalf("the mode is %s", mode)
	}
}

func (r *rig) stop() {
	if r.Enforcer != nil {
		r.check(r.Enforcer.Close())
		r.Enforcer = nil
	}
}

// settle runs some of Run's work, and then writes what is pending.
func (r *rig) settle(work ...func()) {
	r.t.Helper()
	r.inServer(func() {
		for _, do := range work {
			do()
		}
		r.step()
	})
	if failure := r.Status().Failure; failure != "" {
		r.t.Fatal(failure)
	}
}

func (r *rig) put(decisions ...*schemas.Decision) {
	r.t.Helper()
	for _, d := range decisions {
		r.Put(d)
	}
	r.settle()
}

func (r *rig) reconfigure(change func(*config.Config)) {
	r.t.Helper()
	next := *r.settings
	change(&next)
	r.settings = &next
	r.Configure(&next)
	r.settle()
}

func (r *rig) deliver(frames ...frame.Frame) []bool {
	r.t.Helper()
	var encoded [][]byte
	for _, f := range frames {
		encoded = append(encoded, f.Bytes())
	}
	passed, err := r.Deliver(encoded...)
	r.check(err)
	return passed
}

func (r *rig) expectFrames(pass bool, frames ...frame.Frame) {
	r.t.Helper()
	for i, passed := range r.deliver(frames...) {
		if passed != pass {
			r.t.Errorf("passed is %t for %+v", passed, frames[i])
		}
	}
}

func syns(sources ...string) (frames []frame.Frame) {
	for _, source := range sources {
		frames = append(frames, frame.Frame{Source: source})
	}
	return frames
}

func (r *rig) drops(sources ...string) {
	r.t.Helper()
	r.expectFrames(false, syns(sources...)...)
}

func (r *rig) passes(sources ...string) {
	r.t.Helper()
	r.expectFrames(true, syns(sources...)...)
}

func (r *rig) countPassed(frames ...frame.Frame) (count int) {
	r.t.Helper()
	for _, passed := range r.deliver(frames...) {
		if passed {
			count++
		}
	}
	return count
}

func (r *rig) kernelLayer() Layer {
	if r.mode == "nftables" {
		return LayerNFTables
	}
	return LayerXDP
}

func (r *rig) inspect() (status Status) {
	r.t.Helper()
	r.check(r.Server.Do(func() (err error) {
		status, err = Inspect(r.settings.XDP)
		return err
	}))
	return status
}

func (r *rig) pause(paused bool) {
	r.t.Helper()
	r.check(r.Server.Do(func() error { return Pause(r.settings.XDP, paused) }))
}

func (r *rig) detach() error { return r.Server.Do(func() error { return Detach(r.settings.XDP) }) }
