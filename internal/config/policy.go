package config

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/levee/levee/schemas"
)

// Policy is the settings that decide who is stopped, and can change while running. It holds no secret and no path.
// Its keys are those of a [Config]. Policies share their lists, so none is ever changed in place.
type Policy struct {
	Enforce Enforcement `yaml:"enforce"`
	// Sites are those with an enforce of their own, without their hosts.
	Sites     []Site            `yaml:"sites"`
	Allow     []schemas.Subject `yaml:"allow"`
	Detectors Detectors         `yaml:"detectors"`
	Ladder    Ladder            `yaml:"ladder"`
	Gate      PolicyGate        `yaml:"gate"`
}

// PolicyGate is a policy's part of the gate's settings.
type PolicyGate struct {
	Quotas []Quota `yaml:"quotas"`
}

// Policy gives that part of the settings.
func (c *Config) Policy() *Policy {
	p := &Policy{Enforce: c.Enforce, Allow: c.Allow, Detectors: c.Detectors, Ladder: c.Ladder, Gate: PolicyGate{c.Gate.Quotas}}
	for _, site := range c.Sites {
		if site.Enforce != "" {
			p.Sites = append(p.Sites, Site{Name: site.Name, Enforce: site.Enforce})
		}
	}
	return p
}

// With gives the settings under another policy, or for nil as they are. What it says of sites that they lack is left out.
func (c *Config) With(p *Policy) *Config {
	if p == nil {
		return c
	}
	next := *c
	next.Enforce, next.Allow, next.Detectors, next.Ladder, next.Gate.Quotas = p.Enforce, p.Allow, p.Detectors, p.Ladder, nil
	next.Sites = slices.Clone(c.Sites)
	if p.enforceOf(DefaultSite) != "" && !slices.ContainsFunc(c.Sites, func(s Site) bool { return s.Name == DefaultSite }) {
		next.Sites = append(next.Sites, Site{Name: DefaultSite})
	}
	for i := range next.Sites {
		next.Sites[i].Enforce = p.enforceOf(next.Sites[i].Name)
	}
	for _, quota := range p.Gate.Quotas {
		if len(quota.Sites) > 0 {
			if quota.Sites = slices.DeleteFunc(slices.Clone(quota.Sites), c.lacksSite); len(quota.Sites) == 0 {
				continue
			}
		}
		next.Gate.Quotas = append(next.Gate.Quotas, quota)
	}
	return &next
}

func (p *Policy) enforceOf(site string) Enforcement {
	if i := slices.IndexFunc(p.Sites, func(s Site) bool { return s.Name == site }); i >= 0 {
		return p.Sites[i].Enforce
	}
	return ""
}

// Ceiling is the hardest step that takes effect on a site.
func (p *Policy) Ceiling(site string) schemas.Action {
	return cmp.Or(p.enforceOf(site), p.Enforce).Action()
}

// PolicyChange is one key, or one entry of a list, in which two policies differ. From or To is empty where one lacks it.
type PolicyChange struct {
	Key  string `json:"key"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// Changes lists what the next policy has otherwise. The order of a list's entries plays no part.
func (p *Policy) Changes(next *Policy) []PolicyChange {
	changes := []PolicyChange{}
	walkPolicies(func(key string, values []reflect.Value) {
		if values[0].Kind() != reflect.Slice {
			if from, to := flowText(values[0]), flowText(values[1]); from != to {
				changes = append(changes, PolicyChange{key, from, to})
			}
			return
		}
		from, to := entriesOf(values[0]), entriesOf(values[1])
		for _, name := range to.names {
			if from.texts[name] != to.texts[name] {
				changes = append(changes, PolicyChange{key, from.texts[name], to.texts[name]})
			}
		}
		for _, name := range from.names {
			if to.texts[name] == "" {
				changes = append(changes, PolicyChange{Key: key, From: from.texts[name]})
			}
		}
	}, p, next)
	return changes
}

// Equal reports whether two policies have no [Policy.Changes]. Either may be nil.
func (p *Policy) Equal(other *Policy) bool {
	return p == other || p != nil && other != nil && len(p.Changes(other)) == 0
}

// Edited gives the policy with the edits that lead from one to another made in it too, key by key and entry by entry.
func (p *Policy) Edited(from, to *Policy) *Policy {
	next := *p
	walkPolicies(func(_ string, values []reflect.Value) {
		if values[0].Kind() == reflect.Slice {
			values[0].Set(editList(values[0], entriesOf(values[1]), entriesOf(values[2])))
		} else if flowText(values[1]) != flowText(values[2]) {
			values[0].Set(values[2])
		}
	}, &next, from, to)
	return &next
}

func editList(list reflect.Value, from, to listEntries) reflect.Value {
	own, edited := entriesOf(list), reflect.Zero(list.Type())
	for _, name := range own.names {
		if from.texts[name] == to.texts[name] {
			edited = reflect.Append(edited, own.values[name])
		} else if to.texts[name] != "" {
			edited = reflect.Append(edited, to.values[name])
		}
	}
	for _, name := range to.names {
		if own.texts[name] == "" && from.texts[name] != to.texts[name] {
			edited = reflect.Append(edited, to.values[name])
		}
	}
	return edited
}

// listEntries are a list's entries by name. One that is no section is its own name.
type listEntries struct {
	names  []string
	texts  map[string]string
	values map[string]reflect.Value
}

func entriesOf(list reflect.Value) listEntries {
	entries := listEntries{texts: map[string]string{}, values: map[string]reflect.Value{}}
	for _, value := range list.Seq2() {
		text := flowText(value)
		name := text
		if isSection(value.Type()) {
			name = value.Field(0).String()
		}
		if entries.texts[name] == "" {
			entries.names, entries.texts[name], entries.values[name] = append(entries.names, name), text, value
		}
	}
	return entries
}

// walkPolicies visits each key that is no section, with its value in each policy.
func walkPolicies(visit func(key string, values []reflect.Value), policies ...*Policy) {
	var walk func(key string, values []reflect.Value)
	walk = func(key string, values []reflect.Value) {
		section := values[0].Type()
		if !isSection(section) {
			visit(key, values)
			return
		}
		for i := range section.NumField() {
			inner := make([]reflect.Value, len(values))
			for j := range values {
				inner[j] = values[j].Field(i)
			}
			walk(join(key, section.Field(i).Tag.Get("yaml")), inner)
		}
	}
	var roots []reflect.Value
	for _, p := range policies {
		roots = append(roots, reflect.ValueOf(p).Elem())
	}
	walk("", roots)
}
