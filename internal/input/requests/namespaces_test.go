package requests_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/input/requests"
)

func TestEveryKindOfSelectorMatchesEachNamespaceOnce(t *testing.T) {
	t.Parallel()
	namespaces := requests.NewSelectable([]corev1.Namespace{
		{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"team": "red", "tier": "web"}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "b", Labels: map[string]string{"team": "blue"}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "c", Labels: map[string]string{"team": ""}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "d"}},
	})
	for selector, want := range map[string]string{
		"team=red": "a", "team==blue": "b", "team=": "c", "team=green": "", "team": "a b c", "!team": "d", "team!=red": "b c d",
		"team in (red,blue,red)": "a b", "team notin (red)": "b c d", "team in (red,blue),!tier": "b", "tier,team=blue": "",
		"kubernetes.io/metadata.name=d": "d", requests.EveryNamespace: "a b c d",
	} {
		if got := strings.Join(slices.Sorted(slices.Values(namespaces.Matching(selector))), " "); got != want {
			t.Errorf("%s matches %q, want %q", selector, got, want)
		}
	}
}
