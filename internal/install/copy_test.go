package install

import "testing"

func TestEachFolderKeepsItsSealedFile(t *testing.T) {
	t.Parallel()
	type seal struct{ folder, key string }
	for name, c := range map[string]struct {
		seals []seal
		// keys is that of the file in the folders a, b and new.
		keys  [3]string
		apart int
	}{
		"a new key":                    {[]seal{{"a", "1"}, {"a", "2"}}, [3]string{"2", "2", "2"}, 0},
		"two folders with one key":     {[]seal{{"a", "1"}, {"b", "1"}}, [3]string{"1", "1", "1"}, 0},
		"two folders with two keys":    {[]seal{{"a", "1"}, {"b", "2"}, {"a", "1"}, {"b", "3"}}, [3]string{"1", "3", "1"}, 1},
		"the second takes the first's": {[]seal{{"a", "1"}, {"b", "2"}, {"b", "1"}}, [3]string{"1", "1", "1"}, 0},
		"from format 2":                {[]seal{{"", "1"}, {"b", "2"}, {"a", "1"}}, [3]string{"1", "2", "2"}, 1},
	} {
		var own Copy
		for _, s := range c.seals {
			own.SetSealed(Sealed{Folder: s.folder, Key: s.key})
		}
		if got := [3]string{own.SealedFor("a").Key, own.SealedFor("b").Key, own.SealedFor("new").Key}; got != c.keys || len(own.SealedApart) != c.apart {
			t.Errorf("%s: the keys are %v, with %d files apart", name, got, len(own.SealedApart))
		}
	}
}
