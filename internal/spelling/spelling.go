// Package spelling finds what a misspelt name was meant to be.
package spelling

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest gives the candidate that word is probably a slip for, if there is one.
func Nearest(word string, candidates []string) string {
	word = strings.ToLower(word)
	best, bestDistance := "", len(word)/3+2
	for _, candidate := range candidates {
		distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if distance < bestDistance && distance <= (len(candidate)+1)/2 {
			best, bestDistance = candidate, distance
		}
	}
	return best
}
