package registryauth_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/credmint/credmint/internal/input/registryauth"
)

const password = "hunter2:with-colon"

func b64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

// config builds a config.json from KEY=USER pairs.
func config(pairs ...string) string {
	var entries []string
	for _, pair := range pairs {
		key, user, _ := strings.Cut(pair, "=")
		entries = append(entries, fmt.Sprintf(`%q: {"auth": %q}`, key, b64(user+":"+password)))
	}
	return `{"auths": {` + strings.Join(entries, ",") + `}}`
}

func parse(t *testing.T, text string) registryauth.Logins {
	t.Helper()
	logins, err := registryauth.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return logins
}

func repository(t *testing.T, text string) name.Repository {
	t.Helper()
	repo, err := name.NewRepository(text)
	if err != nil {
		t.Fatal(err)
	}
	return repo
}

// userFor returns who logs in to a repository, or "" for anonymous access.
func userFor(t *testing.T, logins registryauth.Logins, repo string) string {
	t.Helper()
	authenticator, err := logins.Resolve(repository(t, repo))
	if err != nil {
		t.Fatal(err)
	}
	login, err := authenticator.Authorization()
	if err != nil {
		t.Fatal(err)
	}
	if login.Username != "" && login.Password != password {
		t.Errorf("%s: the password is %q", repo, login.Password)
	}
	return login.Username
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
	if strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the error holds the password: %v", err)
	}
}

func TestEveryFormatGivesTheSamePullSecret(t *testing.T) {
	auth := b64("ann:" + password)
	plain := config("quay.io=ann")
	legacy := `{"https://quay.io/v1/": {"auth": "` + auth + `", "email": "ann@example.com"}}`
	want := `{"auths":{"quay.io":{"username":"ann","password":"` + password + `","auth":"` + auth + `"}}}`

	for format, text := range map[string]string{
		"auth":             plain,
		"user name":        `{"auths": {"quay.io": {"username": "ann", "password": "` + password + `"}}}`,
		"tabs and CRLF":    "{\r\n\t\"auths\": {\"Quay.io/\": {\"auth\": \"" + auth + "\"}},\r\n\t\"psFormat\": \"table\"\r\n}\r\n",
		"API path":         config("https://quay.io/v2=ann"),
		"beside a helper":  `{"credHelpers": {"quay.io": "pass"}, ` + plain[1:],
		"dockercfg":        legacy,
		"Secret":           "# saved\n---\nkind: Secret\ndata:\n  .dockerconfigjson: " + b64(plain) + "\n",
		"Secret as JSON":   "{\n\t\"kind\": \"Secret\",\n\t\"data\": {\".dockerconfigjson\": \"" + b64(plain) + "\"}\n}",
		"stringData":       "kind: Secret\nstringData:\n  .dockerconfigjson: '" + plain + "'\n",
		"dockercfg Secret": "kind: Secret\ndata:\n  .dockercfg: " + b64(legacy) + "\n",
	} {
		t.Run(format, func(t *testing.T) {
			got, err := parse(t, text).Only([]string{"quay.io"})
			if err != nil || string(got) != want {
				t.Errorf("got %s, %v; want %s", got, err, want)
			}
		})
	}
}

func TestParseRefusesWithoutQuoting(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "not a registry login file",
		"ann:hunter2":               "not a registry login file",
		`{"password": "hunter2"}`:   "not a registry login file",
		`{"auths": "hunter2"}`:      "not a registry login file",
		"{\n\"auths\": hunter2}":    "line 2: not valid JSON",
		`{"auths": {"a": "hunter2"`: "line 1: not valid JSON",

		`{"auths": {"quay.io": {"auth": "ann:hunter2"}}}`:             `"quay.io" is malformed`,
		`{"auths": {"https://ann:hunter2@quay.io": "hunter2"}}`:       `"quay.io" is malformed`,
		"kind: Secret\ndata: {password: hunter2}":                     "has no .dockerconfigjson",
		"kind: Secret\ndata: {.dockerconfigjson: '{\"hunter2\": 1}'}": "is not base64",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := registryauth.Parse([]byte(text))
			wantError(t, err, want)
		})
	}
}

var many = config(
	"quay.io=host", "quay.io/shop=org", "quay.io/shop/db=repo", "quay.io:8443=port", "quay.io.example.com=alike",
	"*.icr.io=glob", "de.icr.io=exact", "[::1]:5000=six",
	"https://index.docker.io/v1/=hub", "index.docker.io/shop=huborg", "https://index.docker.io/v1/refresh-token=session",
)

func TestResolvePicksTheMostSpecificLogin(t *testing.T) {
	logins := parse(t, many)
	for repo, want := range map[string]string{
		"quay.io/other/app":        "host",
		"quay.io/shop/web":         "org",
		"quay.io/shop/db":          "repo",
		"quay.io/shopping/web":     "host",
		"quay.io:8443/shop/db":     "port",
		"us.icr.io/app":            "glob",
		"de.icr.io/app":            "exact",
		"[::1]:5000/app":           "six",
		"nginx":                    "hub",
		"docker.io/shop/web":       "huborg",
		"registry-1.docker.io/a/b": "hub",
		"notquay.io/app":           "",
		"eu.quay.io/app":           "",
		"quay.io:5000/app":         "",
		"private.us.icr.io/app":    "",
	} {
		if got := userFor(t, logins, repo); got != want {
			t.Errorf("%s: logs in as %q, want %q", repo, got, want)
		}
	}
}

func TestOnlyHoldsWhatWasAskedFor(t *testing.T) {
	for _, tc := range []struct {
		ask, image string
		want       map[string]string
	}{
		{"quay.io", "quay.io/a/b", map[string]string{"quay.io": "host", "quay.io/shop": "org", "quay.io/shop/db": "repo"}},
		{"quay.io/shop", "quay.io/shop/web", map[string]string{"quay.io/shop": "org", "quay.io/shop/db": "repo"}},
		{"quay.io/other", "quay.io/other/web", map[string]string{"quay.io/other": "host"}},
		{"quay.io:8443", "quay.io:8443/web", map[string]string{"quay.io:8443": "port"}},
		{"us.icr.io, de.icr.io", "us.icr.io/web", map[string]string{"us.icr.io": "glob", "de.icr.io": "exact"}},
		{"*.icr.io", "uk.icr.io/web", map[string]string{"*.icr.io": "glob"}},
		{"docker.io", "nginx", map[string]string{"https://index.docker.io/v1/": "hub", "docker.io/shop": "huborg"}},
		{"index.docker.io/shop", "shop/web", map[string]string{"docker.io/shop": "huborg"}},
		{"registry-1.docker.io/shop", "registry-1.docker.io/shop/web", map[string]string{"registry-1.docker.io/shop": "huborg"}},
	} {
		t.Run(tc.ask, func(t *testing.T) {
			data, err := parse(t, many).Only(strings.Split(tc.ask, ","))
			if err != nil {
				t.Fatal(err)
			}
			var secret struct {
				Auths map[string]struct{ Username string }
			}
			if err := json.Unmarshal(data, &secret); err != nil {
				t.Fatal(err)
			}
			got := map[string]string{}
			for key, login := range secret.Auths {
				got[key] = login.Username
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Error(diff)
			}
			if !parse(t, string(data)).Covers(tc.image) {
				t.Errorf("kubelet would not use %s for %s", data, tc.image)
			}
		})
	}
}

func TestOnlyNamesTheHostsThatTheFileHas(t *testing.T) {
	logins := parse(t, config("quay.io=ann", "us.icr.io=bob"))
	for _, host := range []string{"quay.io.example.com", "notquay.io", "quay.i", "quay.io:443", "icr.io", "*.io"} {
		_, err := logins.Only([]string{"quay.io", host})
		wantError(t, err, `no login for "`+host+`"; there are logins for: "quay.io", "us.icr.io"`)
	}
	_, err := logins.Only([]string{""})
	wantError(t, err, "is not a registry")
	_, err = logins.Only(nil)
	wantError(t, err, "no registry is named")
}

func TestLoginInAHelperFailsOnlyWhenAskedFor(t *testing.T) {
	logins := parse(t, `{
		"auths": {"quay.io": {}, "us.icr.io": {"auth": "`+b64("ann:"+password)+`"}},
		"credsStore": "desktop",
		"credHelpers": {"gcr.io": "gcloud"}}`)

	for host, helper := range map[string]string{"quay.io": "desktop", "gcr.io": "gcloud"} {
		_, err := logins.Only([]string{host})
		wantError(t, err, `credential helper "`+helper+`"`)
		_, err = logins.Resolve(repository(t, host+"/app"))
		wantError(t, err, `credential helper "`+helper+`"`)
		if logins.Covers(host + "/app") {
			t.Errorf("%s is covered", host)
		}
	}
	if got := userFor(t, logins, "us.icr.io/app"); got != "ann" {
		t.Errorf("logs in as %q, want ann", got)
	}
}

func TestIdentityTokenIsNoUseToKubelet(t *testing.T) {
	logins := parse(t, `{"auths": {"shop.azurecr.io": {"auth": "`+b64("0000:")+`", "identitytoken": "hunter2"}}}`)
	_, err := logins.Only([]string{"shop.azurecr.io"})
	wantError(t, err, "identity token")
}

func TestCoversFollowsKubelet(t *testing.T) {
	for _, tc := range []struct {
		key, image string
		want       bool
	}{
		{"quay.io", "quay.io/shop/db:1@sha256:" + strings.Repeat("a", 64), true},
		{"quay.io", "quay.io:443/shop/db", false},
		{"quay.io", "quay.io.example.com/db", false},
		{"quay.io", "shop/db", false},
		{"quay.io", "quay.io/not valid", false},
		{"quay.io/shop", "quay.io/shopping/db", true},
		{"quay.io/shop", "quay.io/other/db", false},
		{"https://quay.io/v2/", "quay.io/shop/db", true},
		{"https://quay.io/v2", "quay.io/shop/db", false},
		{"*.icr.io", "us.icr.io/db", true},
		{"*.icr.io", "icr.io/db", false},
		{"*.icr.io", "private.us.icr.io/db", false},
		{"https://index.docker.io/v1/", "cassandra:4", true},
		{"docker.io", "index.docker.io/shop/db", true},
		{"docker.io/library", "cassandra", true},
		{"index.docker.io/shop", "shop/db", false},
		{"registry-1.docker.io", "cassandra", false},
		{"localhost:5000", "localhost:5000/db", true},
	} {
		if got := parse(t, config(tc.key+"=ann")).Covers(tc.image); got != tc.want {
			t.Errorf("%s covers %s: got %t", tc.key, tc.image, got)
		}
	}
}

func TestMergeFallsBackOnlyWhereItMust(t *testing.T) {
	first := parse(t, `{"credHelpers": {"us.icr.io": "pass"}, `+config("quay.io=first", "gcr.io/shop=first")[1:])
	merged := first.Merge(parse(t, config("quay.io/shop=second", "gcr.io=second", "*.icr.io=second")))
	for repo, want := range map[string]string{
		"quay.io/shop/db": "first",
		"gcr.io/shop/db":  "first",
		"gcr.io/other/db": "second",
		"us.icr.io/db":    "second",
	} {
		if got := userFor(t, merged, repo); got != want {
			t.Errorf("%s: logs in as %q, want %q", repo, got, want)
		}
	}
	if got := userFor(t, first, "gcr.io/other/db"); got != "" {
		t.Errorf("Merge changed its receiver, which logs in as %q", got)
	}
}

func TestZeroLoginsIgnoreDockersOwnFile(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "config.json"), []byte(config("quay.io=ann")), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("DOCKER_CONFIG", dir)

	var none registryauth.Logins
	if got := userFor(t, none.Merge(none), "quay.io/app"); got != "" {
		t.Errorf("logs in as %q", got)
	}
	_, err := none.Only([]string{"quay.io"})
	wantError(t, err, "there are logins for: none")
}

func TestPrintingRevealsNoSecret(t *testing.T) {
	if got := fmt.Sprintf("%+v", parse(t, config("quay.io=ann"))); got != `"quay.io"` {
		t.Errorf("printed %s", got)
	}
}
