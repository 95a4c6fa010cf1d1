package cli

import (
	"testing"
	"time"
)

// durations has -1 for those that are refused.
var durations = map[string]time.Duration{
	"30d": 30 * day, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "90m": 90 * time.Minute, "0": 0, "0d": 0, "36500d": longestDuration,
	"": -1, "30": -1, "d": -1, "-1d": -1, "-1h": -1, "2d-1h": -1, "1d5": -1, "1w": -1, "1e3d": -1, "12h1d": -1, "30 d": -1,
	"36500d1s": -1, "999999d": -1, "9999999999h": -1,
}

func TestParseDuration(t *testing.T) {
	t.Parallel()
	for text, want := range durations {
		if got, err := parseDuration(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for text := range durations {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseDuration(text)
		if err != nil {
			return
		}
		if again, err := parseDuration(got.String()); got < 0 || got > longestDuration || err != nil || again != got {
			t.Errorf("%q is %v, which reads back as %v, %v", text, got, again, err)
		}
	})
}
