package words

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Closest returns the candidate that name is most likely a typo of, or "".
func Closest(name string, candidates []string) string {
	best, bestDistance := "", 3
	for _, candidate := range candidates {
		if max(len(name)-len(candidate), len(candidate)-len(name)) >= bestDistance {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if distance < bestDistance || distance == bestDistance && candidate < best {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// DidYouMean asks about the closest candidate, or lists them when none is close.
func DidYouMean(name string, candidates []string) string {
	if closest := Closest(name, candidates); closest != "" {
		return `did you mean "` + closest + `"?`
	}
	const most = 40
	if len(candidates) > most {
		candidates = append(candidates[:most:most], "...")
	}
	return "use one of: " + strings.Join(candidates, ", ")
}
