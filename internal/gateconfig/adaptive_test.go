package gateconfig

import (
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/enforcer"
)

func TestTheManualsAdaptiveQuotasHotKeysAndDevicesReachTheGate(t *testing.T) {
	statsOf := func(name string) enforcer.Stats {
		page, err := os.ReadFile("../../docs/" + name + ".md")
		if err != nil {
			t.Fatal(err)
		}
		_, text, _ := strings.Cut(string(page), "```yaml\n")
		text, _, _ = strings.Cut(text, "```")
		return newGate(t, parse(t, text), enforcer.Options{}).Stats()
	}
	s := statsOf("adaptive")
	want := []enforcer.AdaptiveStats{{Quota: "api", Site: "default", Ratio: 1, Baseline: 200 * time.Millisecond}, {Quota: "login", Site: "default", Ratio: 1}}
	if !reflect.DeepEqual(s.Adaptive, want) || len(s.HotKeys) != 2 || s.Devices != nil {
		t.Errorf("%+v, %+v and %+v", s.Adaptive, s.HotKeys, s.Devices)
	}
	if s = statsOf("devices"); s.Devices == nil || s.Devices.GraceUntil.IsZero() || s.Adaptive != nil || s.HotKeys != nil {
		t.Errorf("%+v, %+v and %+v", s.Adaptive, s.HotKeys, s.Devices)
	}
}
