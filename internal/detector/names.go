package detector

import (
	"slices"
	"strings"
)

// SolvedRule is the finding that a subject solved its challenge and then behaved.
const SolvedRule = "gate.passed"

// RuleNames lists, in order, every rule that a finding can name.
func RuleNames() []string {
	names := []string{"flood.syn", "gate.relapse", SolvedRule, "forest." + outlier.name}
	for _, r := range pursuitRules {
		names = append(names, "forest."+r.name)
	}
	for _, r := range [...]*rule{&overQuota, &hammering, &crawling, &flooding, &persisting, &sharedPass, &storming, &malformed} {
		names = append(names, r.detector+"."+r.name)
	}
	for i := range rules {
		if names = append(names, rules[i].detector+"."+rules[i].name); rules[i].unusual != (thresholds{}) {
			names = append(names, "forest."+rules[i].name)
		}
	}
	for _, name := range [...]string{"member", "network", "disguise", "cache_busting", "reload", "crawl", "overuse", "guessing", "probing", "stalling", "hammering", "racing", "sweep", "fruitless"} {
		names = append(names, "campaign."+name)
	}
	slices.Sort(names)
	return names
}

// FeatureOf names the feature that measures the harm behind one of the forest's rules, or gives "".
func FeatureOf(name string) string {
	name = strings.TrimPrefix(name, "forest.")
	for _, r := range pursuitRules {
		if r.name == name {
			return r.feature.String()
		}
	}
	for _, r := range append([]rule{outlier}, rules[:]...) {
		if r.name == name {
			return r.feature.String()
		}
	}
	return ""
}
