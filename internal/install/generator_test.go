package install

import "testing"

func TestExpand(t *testing.T) {
	t.Parallel()
	entries := map[string][]byte{"user": []byte("app"), "pass.word": []byte("$(user)")}
	for text, want := range map[string]string{
		"$(user):$(user)": "app:app",
		"$(pass.word)":    "$(user)",
		"$$(user)":        "$(user)",
		"$(date) $user":   "$(date) $user",
		"pa$$word $(":     "pa$$word $(",
	} {
		if got := string(Expand([]byte(text), entries)); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
