package config

import (
	"strconv"
	"testing"
	"time"
)

func FuzzValue(f *testing.F) {
	for _, seed := range []string{"1h30m", " 1.5d .5w", "15250w", "1µs", "::ffff:10.1.2.3/104", "fe80::1%a", "2_500", "1e3", "*.Example.com."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := ParseDuration(text); err == nil {
			if want, err := time.ParseDuration(text); err == nil && got != want || got < 0 {
				t.Errorf("got %v, want %v", got, want)
			}
			if again, err := ParseDuration(FormatDuration(got)); err != nil || again != got {
				t.Errorf("%v comes back as %v, %v", got, again, err)
			}
		}
		if got, err := ParsePrefix(text); err == nil && (!got.IsValid() || got != got.Masked() || got.Addr().Is4In6()) {
			t.Errorf("got the network %v", got)
		}
		if want, err := strconv.ParseInt(text, 10, 31); err == nil {
			if got, err := parseInteger(text); err != nil || got != int(want) {
				t.Errorf("got the number %d, %v", got, err)
			}
		}
		if got, err := parseHost(text); err == nil {
			if again, err := parseHost(got); err != nil || again != got {
				t.Errorf("%q comes back as %q, %v", got, again, err)
			}
		}
	})
}

// FuzzPolicy wants a policy that is shown to mean the same when it is sent back.
func FuzzPolicy(f *testing.F) {
	f.Add("enforce: ban\nallow: [10.0.0.0/8, 'user:a,b', \"device:\\e\"]\nladder: {ban_for: 1.5h}\ndetectors: {flood: {tolerance: 2}}")
	f.Add("sites:\n- name: shop\n  hosts: ['*.example.com']\n  enforce: off\ngate:\n  quotas:\n  - {name: q, by: [address], routes: [/a/**], limit: 5, per: 1s, tenants: [\"no\"]}")
	running := Default()
	running.Sites = []Site{{Name: "shop", Hosts: []string{"example.com"}}}
	f.Fuzz(func(t *testing.T, text string) {
		read, _, err := running.ParsePolicy("f", text)
		if err != nil {
			return
		}
		if again, _, err := running.ParsePolicy("f", read.YAML()); err != nil {
			t.Errorf("%s\nis refused: %v", read.YAML(), err)
		} else if again.YAML() != read.YAML() {
			t.Errorf("%s\ncomes back as\n%s", read.YAML(), again.YAML())
		}
	})
}
