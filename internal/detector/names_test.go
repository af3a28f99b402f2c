package detector

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestRuleNamesAreThoseOfTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/detection.md")
	if err != nil {
		t.Fatal(err)
	}
	names := RuleNames()
	for _, match := range regexp.MustCompile("`((?:flood|scan|guess|slow|forest|campaign|gate)\\.[a-z_]+)`").FindAllSubmatch(manual, -1) {
		if !slices.Contains(names, string(match[1])) {
			t.Errorf("%s is not listed, so metrics would count it as other", match[1])
		}
	}
	for _, name := range names {
		if !strings.HasPrefix(name, "forest.") && !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("%s is not in the manual", name)
		}
	}
}
