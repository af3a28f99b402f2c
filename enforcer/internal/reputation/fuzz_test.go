package reputation

import (
	"testing"
	"time"
)

func FuzzRecord(f *testing.F) {
	f.Add("62.5 29000000 0 28999000 10")
	f.Add("NaN 1 2 3 4")
	f.Fuzz(func(t *testing.T, text string) {
		r, ok := parseRecord(text)
		if !ok {
			return
		}
		for deed := range deeds {
			if again, ok := parseRecord(r.text()); !ok || again != r {
				t.Fatalf("%+v comes back as %+v, %t", r, again, ok)
			}
			r.apply(&Settings{Threshold: 60, Probation: 5 * time.Minute}, deed, 29_000_001)
		}
	})
}
