package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestXDPMistakes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "levee.yaml")
	for section, want := range map[string]string{
		`{interface: ../eth0}`:                                  `xdp.interface: "../eth0" is not the name of a network interface`,
		`{sites: [shop]}`:                                       `xdp.sites[0]: no site is named "shop"`,
		`{ports: [443, 70000]}`:                                 "xdp.ports[1]: 70000 is above the maximum",
		`{ports: [443], spare_ports: 443}`:                      "xdp.spare_ports[0]: 443 is also in xdp.ports",
		`{syn: {address: {rate: 0}}}`:                           "xdp.syn.address.rate: 0 is below the minimum",
		`{ports: [` + strings.Repeat("80, ", maxPorts) + `80]}`: "may each list 1024 at most",
	} {
		must(t, os.WriteFile(path, []byte("xdp: "+section), 0o600))
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", section, err, want)
		}
	}
}

func TestXDPKeepsThePresetsThatAreNotSet(t *testing.T) {
	path := filepath.Join(t.TempDir(), "levee.yaml")
	must(t, os.WriteFile(path, []byte("sites: [{name: shop}]\nxdp: {syn: {mode: on, network: {burst: 200}}}"), 0o600))
	c, err := Load(path)
	must(t, err)
	if want := (SYNLimits{On, SYNLimit{3, 6}, SYNLimit{30, 200}, SYNLimit{5000, 15000}}); c.XDP.SYN != want {
		t.Errorf("got %+v, want %+v", c.XDP.SYN, want)
	}
	if sites := c.XDPSites(); !slices.Equal(sites, []string{DefaultSite, "shop"}) {
		t.Errorf("the interface serves %q", sites)
	}
}
