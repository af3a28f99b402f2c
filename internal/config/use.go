package config

import (
	"reflect"
	"slices"
	"time"

	"github.com/levee/levee/schemas"
)

// Action is the hardest step that takes effect. For off it is [schemas.Allow].
func (e Enforcement) Action() schemas.Action {
	var action schemas.Action
	if err := action.UnmarshalText([]byte(e)); err != nil {
		return schemas.Allow
	}
	return action
}

// Ceiling is the hardest step that takes effect on the site with this name.
func (c *Config) Ceiling(site string) schemas.Action {
	for i := range c.Sites {
		if c.Sites[i].Name == site && c.Sites[i].Enforce != "" {
			return c.Sites[i].Enforce.Action()
		}
	}
	return c.Enforce.Action()
}

// Zone is the zone of stamps that carry none. [Load] has refused a name that is not known; here it gives UTC.
func (i Input) Zone() *time.Location {
	zone, err := time.LoadLocation(i.TimeZone)
	if err != nil {
		return time.UTC
	}
	return zone
}

// Reloaded gives the settings to go on with: fresh, except for keys that need a restart, which keep their values.
// It names those of them that differ. A running site's enforce does change, so that it can always be switched off.
func (c *Config) Reloaded(fresh Config) (next Config, needRestart []string) {
	running := *c
	running.Sites = slices.Clone(c.Sites)
	for _, site := range fresh.Sites {
		if i := slices.IndexFunc(running.Sites, func(s Site) bool { return s.Name == site.Name }); i >= 0 {
			running.Sites[i].Enforce = site.Enforce
		}
	}
	needRestart = keepRunning(reflect.ValueOf(running), reflect.ValueOf(&fresh).Elem(), "", false)
	return fresh, needRestart
}

func keepRunning(running, next reflect.Value, key string, restart bool) (differing []string) {
	if isSection(running.Type()) {
		for i := range running.NumField() {
			tags := running.Type().Field(i).Tag
			differing = append(differing,
				keepRunning(running.Field(i), next.Field(i), join(key, tags.Get("yaml")), restart || tags.Get("restart") == "true")...)
		}
		return differing
	}
	if !restart || reflect.DeepEqual(running.Interface(), next.Interface()) {
		return nil
	}
	next.Set(running)
	return []string{key}
}
