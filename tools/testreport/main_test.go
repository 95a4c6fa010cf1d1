package main

import (
	"strings"
	"testing"
)

func TestFailuresAreShownAndSkipsAreCounted(t *testing.T) {
	const events = `{"Action":"build-output","Output":"a.go:1: undefined: x\n"}
{"Action":"output","Package":"p","Test":"A","Output":"    a_test.go:3: quiet\n"}
{"Action":"pass","Package":"p","Test":"A"}
{"Action":"output","Package":"p","Test":"B","Output":"=== RUN B\n"}
{"Action":"output","Package":"p","Test":"B","Output":"    b_test.go:3: wrong\n"}
{"Action":"fail","Package":"p","Test":"B"}
{"Action":"output","Package":"p","Test":"C","Output":"    c_test.go:3: a note\n    c_test.go:4: needs etcd\n--- SKIP: C\n"}
{"Action":"skip","Package":"p","Test":"C"}
{"Action":"output","Package":"p","Test":"D","Output":"panic: timed out\n"}
{"Action":"output","Package":"p","Output":"FAIL p\n"}
{"Action":"fail","Package":"p"}
`
	const want = "a.go:1: undefined: x\n    b_test.go:3: wrong\npanic: timed out\nFAIL p\n\n1 test passed, 1 skipped.\n    1  needs etcd\n"
	var got strings.Builder
	if err := report(strings.NewReader(events), &got); err != nil || got.String() != want {
		t.Errorf("%v:\n%s", err, &got)
	}
}
