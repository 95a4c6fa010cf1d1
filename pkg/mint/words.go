package mint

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
		return count(int((d+12*time.Hour)/(24*time.Hour)), "day")
	case d >= 59*time.Minute:
		return count(int((d+30*time.Minute)/time.Hour), "hour")
	}
	return count(int(d/time.Minute), "minute")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// listOf names a few of many.
func listOf(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
