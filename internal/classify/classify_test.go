package classify

import "testing"

func TestPath(t *testing.T) {
	for want, paths := range map[Resource][]string{
		Dynamic:      {"", "/", "/index.php", "/a.css/b", "/.env", "/v1.2/items", "/a.averylongextension"},
		Asset:        {"/a.css", "/a/B.JPG", "/f.woff2"},
		Media:        {"/a.mp3", "/hls/main.m3u8", "/backup.tar.gz"},
		Conventional: {"/robots.txt", "/favicon.ico", "/apple-touch-icon-120x120.png", "/.well-known/x", "/sitemap_index.xml", "/a.js.map"},
	} {
		for _, path := range paths {
			if got := Path(path); got != want {
				t.Errorf("%q is of kind %d, want %d", path, got, want)
			}
		}
	}
}

func TestRoute(t *testing.T) {
	for path, want := range map[string]string{
		"":                                  "/",
		"//xmlrpc.php":                      "/xmlrpc.php",
		"/api/v2/orders/12/":                "/api/v2/orders/*",
		"/compare/deadbeefab":               "/compare/*",
		"/2015/08/a-long-title-here":        "/*/*/*",
		"/404.php":                          "/404.php",
		"/reset/Zx81kq0PmW4":                "/reset/*",
		"/u/alice@example.com":              "/u/*",
		"/a/\x1b[2J":                        "/a/*",
		"/a/b/c/d/e/f/g/h/i/j":              "/a/b/c/d/e/f/g/h/**",
		"/wp-content/plugins/contact-form7": "/wp-content/plugins/contact-form7",
	} {
		if got := Route(path); got != want {
			t.Errorf("route of %q is %q, want %q", path, got, want)
		}
	}
}

func TestMatchRouteMisses(t *testing.T) {
	for _, pair := range [][2]string{{"/", "/a"}, {"/a", "/"}, {"/a/*", "/a"}, {"/a/*", "/a/new"}, {"/a/1", "/a/2"}, {"/a/**", "/ab"}} {
		if MatchRoute(pair[0], pair[1]) {
			t.Errorf("%q matches %q", pair[0], pair[1])
		}
	}
}

func FuzzAPathMatchesItsOwnPatterns(f *testing.F) {
	for _, path := range []string{"", "/", "/a//1/", "/*/**", "/a/b/c/d/e/f/g/h/i/j", "no-slash"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		Path(path)
		for _, pattern := range []string{path, Route(path), Section(path), AnyRoute} {
			if !MatchRoute(pattern, path) {
				t.Errorf("%q does not match %q", pattern, path)
			}
		}
	})
}

func TestAgent(t *testing.T) {
	for _, tc := range []struct {
		agent  string
		claim  Claim
		family string
	}{
		{"", Tool, "none"},
		{"curl/8.9.1", Tool, "curl"},
		{"Mozilla/5.0 (Linux) mirall/3.14.1 (Nextcloud)", Tool, "other"},
		{"Mozilla/5.0 (X11; rv:140.0) Gecko/20100101 Firefox/140.0", Browser, "firefox"},
		{"Mozilla/5.0 AppleWebKit/537.36 Chrome/140.0 Safari/537.36 Edg/140.0", Browser, "edge"},
		{"Mozilla/5.0 (Linux; Android 13; CUBOT P80) AppleWebKit/537.36 Chrome/140.0", Browser, "chrome"},
		{"Mozilla/5.0 AppleWebKit/537.36 (compatible; Googlebot/2.1) Chrome/140.0", Crawler, "googlebot"},
		{"Reader/1.0 (+https://reader.example/)", Crawler, "crawler"},
	} {
		if claim, family := Agent(tc.agent), Family(tc.agent); claim != tc.claim || family != tc.family {
			t.Errorf("%q claims %d in family %s, want %d in %s", tc.agent, claim, family, tc.claim, tc.family)
		}
	}
}
