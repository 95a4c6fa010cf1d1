package cli

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"time"
)

const (
	day             = 24 * time.Hour
	longestDuration = 36500 * day
)

var dayPrefix = regexp.MustCompile(`^(\d{1,6}(?:\.\d+)?)d(.*)$`)

var errDuration = errors.New("write a duration like 30d, 12h or 1d12h, of at most 100 years")

// parseDuration reads Go's durations, with days allowed in front.
func parseDuration(text string) (time.Duration, error) {
	var days float64
	if match := dayPrefix.FindStringSubmatch(text); match != nil {
		days, _ = strconv.ParseFloat(match[1], 64) // The pattern admits only numbers.
		text = cmp.Or(match[2], "0")
	}
	rest, err := time.ParseDuration(text)
	if err != nil || rest < 0 || days*float64(day)+float64(rest) > float64(longestDuration) {
		return 0, errDuration
	}
	return time.Duration(days*float64(day)) + rest, nil
}

type durationValue struct {
	value    *time.Duration
	positive bool
}

func (durationValue) Type() string { return "duration" }

func (d durationValue) String() string {
	if *d.value == 0 {
		return ""
	}
	return d.value.String()
}

func (d durationValue) Set(text string) (err error) {
	*d.value, err = parseDuration(text)
	if err == nil && d.positive && *d.value == 0 {
		return errors.New("it must be longer than zero; rotate --all renews regardless of age")
	}
	return err
}
