package admission

import (
	"net/http"
	"strconv"
	"testing"
)

func FuzzIsRetry(f *testing.F) {
	f.Add("attempt=1; max=3", uint8(2))
	f.Add(" 0", uint8(1))
	f.Fuzz(func(t *testing.T, noise string, attempt uint8) {
		for _, h := range retryHeaders {
			said := h.prefix + strconv.Itoa(int(attempt)) + ";" + noise
			if got, alone := IsRetry(http.Header{h.name: {noise, said}}), IsRetry(http.Header{h.name: {noise}}); got != (alone || int(attempt) >= h.firstRetry) {
				t.Errorf("%s: %q gave %t", h.name, said, got)
			}
		}
	})
}
