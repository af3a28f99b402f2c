package config

import "slices"

// DefaultSite is the site of hosts that the config does not name.
const DefaultSite = "default"

// Site is a set of hosts that are judged together.
type Site struct {
	Name    string      `yaml:"name" format:"name" required:"true" doc:"Name in reports, metrics and the audit."`
	Hosts   []string    `yaml:"hosts" format:"host" doc:"Host names. A leading *. matches any subdomain."`
	Enforce Enforcement `yaml:"enforce" enum:"off,limit,challenge,ban" restart:"false" doc:"Replaces the top-level enforce for this site."`
}

// SiteNames lists the sites by index: first the default one, and the rest as in the file.
func (c *Config) SiteNames() []string {
	names := []string{DefaultSite}
	for _, site := range c.Sites {
		if site.Name != DefaultSite {
			names = append(names, site.Name)
		}
	}
	return names
}

func hasSite(sites []Site, name string) bool {
	return name == DefaultSite || slices.ContainsFunc(sites, func(s Site) bool { return s.Name == name })
}

func (c *Config) lacksSite(name string) bool { return !hasSite(c.Sites, name) }

func (d *decoder) checkSites(sites []Site) {
	names, hosts := map[string]string{}, map[string]string{}
	for i, site := range sites {
		d.claim(names, site.Name, at("sites", i)+".name")
		for j, host := range site.Hosts {
			d.claim(hosts, host, at(at("sites", i)+".hosts", j))
		}
	}
}

func (d *decoder) checkSiteNames(key string, names []string, sites []Site) {
	for i, name := range names {
		if !hasSite(sites, name) {
			d.report(at(key, i), "no site is named %.80q", name)
		}
	}
}
