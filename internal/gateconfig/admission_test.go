package gateconfig

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/levee/levee/enforcer"
)

func TestTheAdmissionPagesExampleWorks(t *testing.T) {
	page, err := os.ReadFile("../../docs/admission.md")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	var blocks []byte
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1) {
		blocks = append(blocks, block[1]...)
	}
	text := string(blocks)
	settings := parse(t, text)
	if err := os.WriteFile("levee.yaml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	for content, want := range map[string]string{"": "fallbacks[1].file: open", strings.Repeat("x", maxFallbackBytes+1): "larger than 1 MiB"} {
		if os.Remove("busy.html"); content != "" {
			_ = os.WriteFile("busy.html", []byte(content), 0o600) // The check below shows a failure.
		}
		if _, err := Policy(settings, Host{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if err := CheckFallbacks(settings, "levee.yaml"); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "levee.yaml:14: ") {
			t.Errorf("the check gives %v, want %q with its line", err, want)
		}
	}
	if err := os.WriteFile("busy.html", []byte("\xff\xfeb\x00\xfc\x00"), 0o600); err != nil {
		t.Fatal(err)
	}
	if s := newGate(t, settings, enforcer.Options{}).Stats().Admission; s.MaxInFlight != 40 || len(s.Admitted) != 8 {
		t.Errorf("the stats are %+v", s)
	}
	policy, _ := Policy(settings, Host{})
	if f := policy.Admission.Fallbacks; f[0].ContentType != "application/json" || !strings.HasPrefix(f[1].ContentType, "text/html") || string(f[1].Body) != "bü" {
		t.Errorf("the fallbacks are %+v", f)
	}
}
