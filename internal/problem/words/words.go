// Package words writes numbers, lists and lengths of time for people, and finds what a mistyped name was meant to be.
package words

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Span writes a length of time as a person would say it: "71 days".
func Span(d time.Duration) string {
	d = d.Abs()
	switch {
	case d >= 47*time.Hour:
		return Count(int((d+12*time.Hour)/(24*time.Hour)), "day")
	case d >= 59*time.Minute:
		return Count(int((d+30*time.Minute)/time.Hour), "hour")
	}
	return Count(int(d/time.Minute), "minute")
}

// Count writes "1 key" or "2 keys".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List writes the first five names, and counts the rest.
func List(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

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

// Flag writes a length of time as the command line takes it: "30d".
func Flag(d time.Duration) string {
	if day := 24 * time.Hour; d%day == 0 {
		return strconv.Itoa(int(d/day)) + "d"
	}
	return d.String()
}

// Capitalised starts a sentence.
func Capitalised(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// Printable writes each control character, and anything else that a terminal would not show, as an escape.
func Printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}
