package words

import (
	"strings"
	"testing"
	"time"
)

func TestWords(t *testing.T) {
	t.Parallel()
	for got, want := range map[string]string{
		Span(time.Minute): "1 minute", Span(59 * time.Minute): "1 hour", Span(-46 * time.Hour): "46 hours", Span(90*24*time.Hour - time.Second): "90 days",
		List(strings.Fields("a b c d e")): "a, b, c, d, e", List(strings.Fields("a b c d e f g")): "a, b, c, d, e and 2 more",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
