package classify

import (
	"regexp"
	"slices"
	"testing"
)

func FuzzAgent(f *testing.F) {
	f.Add("Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/140.0 Safari/537.36 Edg/140.0")
	f.Add("Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)")
	f.Add("curl/8.5.0")
	word := regexp.MustCompile(`^[a-z-]{3,14}$`)
	f.Fuzz(func(t *testing.T, agent string) {
		upper := []byte(agent)
		for i, c := range upper {
			if c >= 'a' && c <= 'z' {
				upper[i] -= 'a' - 'A'
			}
		}
		if family := Family(agent); !word.MatchString(family) || Family(string(upper)) != family || Agent(string(upper)) != Agent(agent) {
			t.Errorf("it is %q and %d, and in capitals %q and %d", family, Agent(agent), Family(string(upper)), Agent(string(upper)))
		}
	})
}

// FuzzPattern wants each route that the config takes to match what it is written as.
func FuzzPattern(f *testing.F) {
	f.Add("/rooms/*/**", "/Rooms//7/a")
	f.Add("/a/*/b/*", "/a/1/b/")
	f.Fuzz(func(t *testing.T, pattern, path string) {
		if CheckPattern(pattern) != nil {
			return
		}
		if literal, resolved := Readings(pattern); !MatchPattern(pattern, literal) || !MatchPattern(pattern, resolved) {
			t.Errorf("it does not match its readings %q and %q", literal, resolved)
		}
		if !MatchPattern(pattern, path) {
			return
		}
		ids := slices.Collect(Starred(pattern, path))
		if slices.Contains(ids, "") || (len(ids) > 0) != (CheckIDPattern(pattern) == nil) {
			t.Errorf("its ids are %q", ids)
		}
	})
}
