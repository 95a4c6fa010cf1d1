//go:build live

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/cli"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// liveInstall is a throwaway install in the account of CREDMINT_LIVE_API_KEY.
type liveInstall struct {
	*testing.T
	name, dir, adminKey string
}

// run gives credmint the test's own key and the endpoint variables, and nothing else of the environment.
func (l liveInstall) run(ctx context.Context, args ...string) bool {
	l.Helper()
	getenv := func(name string) string {
		if name == "IC_API_KEY" {
			return l.adminKey
		} else if strings.HasSuffix(name, "_API_ENDPOINT") {
			return os.Getenv(name)
		}
		return ""
	}
	var output bytes.Buffer
	app := cli.App{Stdin: strings.NewReader(""), Stdout: &output, Stderr: &output, Getenv: getenv}
	code := app.Run(ctx, append(args, "--name", l.name, "--output-dir", l.dir, "--verbose"))
	l.Logf("credmint %s: exit code %d\n%s", strings.Join(args, " "), code, &output)
	return code == 0
}

func (l liveInstall) check(err error) {
	if l.Helper(); err != nil {
		l.Fatal(err)
	}
}

func (l liveInstall) key() string {
	data, err := os.ReadFile(filepath.Join(l.dir, "manifests", "live-viewer-credentials.yaml"))
	l.check(err)
	var secret corev1.Secret
	l.check(yaml.Unmarshal(data, &secret))
	return secret.StringData["ibmcloud_api_key"]
}

// eventually allows IAM five minutes to become consistent.
func (l liveInstall) eventually(ctx context.Context, what string, holds func() bool) {
	l.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !holds(); time.Sleep(5 * time.Second) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			l.Fatalf("gave up waiting until %s", what)
		}
	}
}

func signIn(ctx context.Context, key string) error {
	endpoints, err := ibmcloud.ResolveEndpoints("", os.Getenv("IBMCLOUD_IAM_API_ENDPOINT"), os.Getenv("IBMCLOUD_RESOURCE_MANAGEMENT_API_ENDPOINT"))
	if err != nil {
		return err
	}
	client, err := ibmcloud.Connect(ctx, ibmcloud.Config{Endpoints: endpoints, APIKey: key})
	if err == nil {
		client.Close()
	}
	return err
}

// TestLive takes one service ID through its life in a real account. Its only
// grant is to view resource groups: all, or the one in CREDMINT_LIVE_RESOURCE_GROUP.
func TestLive(t *testing.T) {
	// Not IC_API_KEY, which may be set for other reasons.
	l := liveInstall{t, "credmint-live-" + strings.ToLower(rand.Text()[:10]), t.TempDir(), os.Getenv("CREDMINT_LIVE_API_KEY")}
	if l.adminKey == "" {
		t.Skip("set CREDMINT_LIVE_API_KEY to test against an IBM Cloud account")
	}
	// Ctrl-C and go test's timeout would end the process without the cleanup.
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 8*time.Minute)
	defer cancel()
	t.Cleanup(func() {
		if !l.run(context.Background(), "destroy", "--yes") {
			t.Errorf("clean up with: credmint destroy --name %s", l.name)
		}
	})
	must := func(args ...string) {
		if t.Helper(); !l.run(ctx, args...) {
			t.FailNow()
		}
	}
	verifies := func() bool { return l.run(ctx, "verify") }

	input := filepath.Join(t.TempDir(), "request.yaml")
	l.check(os.WriteFile(input, []byte(clitest.Request("live/viewer", "resource-group:Viewer")), 0o600))
	flags := []string{"-f", input, "--resource-group-name", os.Getenv("CREDMINT_LIVE_RESOURCE_GROUP")}
	must(append([]string{"mint"}, flags...)...)
	l.eventually(ctx, "the new key and its grant verify", verifies)
	first := l.key()

	must(append([]string{"plan", "--exit-code"}, flags...)...)
	if must(append([]string{"mint"}, flags...)...); l.key() != first {
		t.Fatal("a second mint changed the key")
	}

	if must("rotate", "--all"); l.key() == first {
		t.Fatal("rotate kept the key")
	}
	l.check(signIn(ctx, first))

	must("retire", "--assume-delivered", "--yes")
	l.eventually(ctx, "the old key is refused", func() bool { return errors.Is(signIn(ctx, first), ibmcloud.ErrKeyRefused) })
	l.eventually(ctx, "only the new key is left", verifies)
}
