package problem

import (
	"errors"
	"testing"

	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

func TestAFailureOutranksBadInput(t *testing.T) {
	t.Parallel()
	problems := Usage("bad", "")
	if _, bad := errors.AsType[manifests.Problems](Join(problems, nil, Refuse("refused", ""))); bad {
		t.Error("a failure passes for bad input, which promises that nothing changed")
	}
	if _, bad := errors.AsType[manifests.Problems](Join(problems, nil)); !bad || Join(nil, nil) != nil {
		t.Error("problems alone are bad input, and nothing is no error")
	}
}

func TestProblemsWithTheSameAdviceAreListedOnce(t *testing.T) {
	t.Parallel()
	problems := manifests.Problems{New("stale", "run", advice.Apply()), New("stale", "run", advice.Apply())}.Sorted()
	if len(problems) != 1 || problems[0].Hint != "run credmint apply" || problems[0].Advice == nil {
		t.Errorf("got %+v", problems)
	}
}
