package adaptive

import (
	"testing"
)

func FuzzAgree(f *testing.F) {
	f.Add("0.5 0.1 -2 5e+07")
	f.Add("+Inf 0.3 9223372036854775807 0")
	f.Fuzz(func(t *testing.T, common string) {
		b := newBench(0)
		b.Agree(&b.Settings, b.now, common)
		if got := b.State(&b.Settings, b.now); !(got.Ratio >= b.MinRatio && got.Ratio <= b.MaxRatio) || got.Baseline < 0 {
			t.Errorf("got %+v", got)
		}
	})
}
