// Package words writes numbers, lists and lengths of time for people, and finds what a mistyped name was meant to be.
package words

import (
	"fmt"
	"strings"
	"time"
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
