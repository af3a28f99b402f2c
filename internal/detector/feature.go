package detector

import "strings"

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
