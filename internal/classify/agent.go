package classify

import "strings"

// Claim is what an agent string says its sender is. Nothing vouches for it.
type Claim uint8

// The claims an agent can make.
const (
	// Tool covers libraries, apps and requests without an agent.
	Tool Claim = iota
	Browser
	Crawler
)

// maxAgentBytes bounds the work spent on one agent.
const maxAgentBytes = 400

func fold(agent string) string {
	return strings.ToLower(agent[:min(len(agent), maxAgentBytes)])
}

// Agent reads an agent's claim. It is slow enough to be worth caching.
func Agent(agent string) Claim {
	agent = fold(agent)
	// Robots name themselves or leave a contact. Cubot makes phones.
	for _, sign := range [...]string{"bot", "spider", "crawl", "http:", "https:", "www.", "@", "preview", "fetch", "feed", "monitor", "proxy"} {
		if strings.Contains(agent, sign) && (sign != "bot" || !strings.Contains(agent, "cubot")) {
			return Crawler
		}
	}
	// Many apps begin with "Mozilla" out of habit, but only browsers go on to name an engine.
	if strings.Contains(agent, "mozilla") || strings.HasPrefix(agent, "opera") {
		for _, engine := range [...]string{"gecko", "webkit", "msie", "trident", "presto", "firefox", "chrome", "safari"} {
			if strings.Contains(agent, engine) {
				return Browser
			}
		}
	}
	return Tool
}

// Family names an agent from a fixed list, so that no text of the sender's reaches the audit.
func Family(agent string) string {
	if agent == "" {
		return "none"
	}
	names, fallback := []string{"curl", "wget", "python", "okhttp", "go-http-client", "java", "node", "php"}, "other"
	switch Agent(agent) {
	case Crawler:
		names, fallback = []string{"googlebot", "bingbot", "applebot", "yandex", "baidu", "gptbot"}, "crawler"
	case Browser:
		names, fallback = []string{"headlesschrome", "edge", "opera", "firefox", "chrome", "safari", "msie"}, "browser"
	case Tool:
	}
	agent = strings.Replace(strings.Replace(fold(agent), "edg/", "edge/", 1), "opr/", "opera/", 1)
	for _, name := range names {
		if strings.Contains(agent, name) {
			return name
		}
	}
	return fallback
}
