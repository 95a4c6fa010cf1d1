package advice

import "testing"

func TestAdviceEndsInItsCommands(t *testing.T) {
	t.Parallel()
	for want, advice := range map[string]Advice{
		"check the path": New("check the path"),
		"credmint apply": New("", Apply()),
		"first run credmint mint --adopt -f PATH":                                        New("first run", Mint("--adopt")),
		`credmint rotate --output-dir 'it'"'"'s $x'`:                                     New("", Rotate("--output-dir", "it's $x")),
		"credmint rotate --kubeconfig FILE && credmint retire --prune --kubeconfig FILE": New("", Rotate().InCluster(), Retire("--prune")),
	} {
		if got := advice.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWithLeavesTheCommandAsItWas(t *testing.T) {
	t.Parallel()
	base := Command{Program: Credmint, Args: append(make([]string, 0, 4), "rotate")}
	if a, b := base.With("a"), base.With("b"); a.String() != "credmint rotate a" || b.String() != "credmint rotate b" {
		t.Errorf("got %s and %s", a, b)
	}
}
