package mint_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/mint"
	"github.com/credmint/credmint/pkg/state"
)

func minted(t *testing.T) mint.Options {
	t.Helper()
	options := mint.Options{OutputDir: t.TempDir(), Name: "demo", Sandbox: true}
	if _, err := mint.Mint(t.Context(), options, input()); err != nil {
		t.Fatal(err)
	}
	return options
}

type call func(context.Context, mint.Options) (*mint.Report, error)

func minting(edit func(*mint.Options, *mint.Input)) call {
	return func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		in := input()
		edit(&o, &in)
		return mint.Mint(ctx, o, in)
	}
}

func rotating(rotation mint.Rotation) call {
	return func(ctx context.Context, o mint.Options) (*mint.Report, error) { return mint.Rotate(ctx, o, rotation) }
}

func TestBadOptionsAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	uploader := manifests.Ref{Namespace: "shop", Name: "uploader"}
	options := minted(t)
	options.BeforeDiskStep = func(step, path string) error {
		t.Errorf("%s %s", step, path)
		return nil
	}
	for want, bad := range map[string]call{
		"Input.Stdin is nil":    minting(func(_ *mint.Options, in *mint.Input) { in.Stdin = nil }),
		"no input was given":    minting(func(_ *mint.Options, in *mint.Input) { in.Paths = nil }),
		"not a known value":     minting(func(_ *mint.Options, in *mint.Input) { in.Platform = "aws" }),
		"no API key has":        minting(func(_ *mint.Options, in *mint.Input) { in.PassthroughKey = "key\nOTHER=1" }),
		"set as the admin's":    minting(func(o *mint.Options, in *mint.Input) { o.IAM.APIKey, in.PassthroughKey = "admin", "admin" }),
		"--concurrency must be": minting(func(o *mint.Options, _ *mint.Input) { o.IAM.Concurrency = -1 }),
		"KeyMaxAge":             minting(func(o *mint.Options, _ *mint.Input) { o.KeyMaxAge = -time.Hour }),
		"about a cluster":       minting(func(o *mint.Options, _ *mint.Input) { o.Restart = true }),
		"inside manifests/":     minting(func(o *mint.Options, _ *mint.Input) { o.StateDir = filepath.Join(o.OutputDir, "manifests", "state") }),
		"unencrypted": minting(func(o *mint.Options, _ *mint.Input) {
			o.IAM.Endpoints = ibmcloud.Endpoints{IAM: "http://iam.example", ResourceManager: "https://groups.example"}
		}),
		"--switch needs --ca":         rotating(mint.Rotation{Switch: true}),
		"--all and --only":            rotating(mint.Rotation{All: true, Only: []manifests.Ref{uploader}}),
		"--ca and --within":           rotating(mint.Rotation{CA: &uploader, Within: time.Hour}),
		"--within cannot be negative": rotating(mint.Rotation{Within: -time.Hour}),
		"is not a CA":                 rotating(mint.Rotation{CA: &uploader}),
		"apply needs a cluster":       mint.Apply,
		"needs the new recipients":    func(_ context.Context, o mint.Options) (*mint.Report, error) { return mint.Rekey(o) },
		"refresh-keys needs a cluster": func(ctx context.Context, o mint.Options) (*mint.Report, error) {
			return mint.RefreshKeys(ctx, o, input(), false)
		},
		"it has no name": func(ctx context.Context, o mint.Options) (*mint.Report, error) {
			o.Name = ""
			return mint.DeleteServiceIDs(ctx, o, input(), false)
		},
	} {
		report, err := bad(t.Context(), options)
		if _, isBadInput := errors.AsType[manifests.Problems](err); !isBadInput || !strings.Contains(err.Error(), want) || report.Changes {
			t.Errorf("got %v, want bad input that says %q", err, want)
		}
	}
}

type panickingReader struct{ io.Reader }

func (panickingReader) Read([]byte) (int, error) { panic("the program's reader is broken") }

func TestAPanicReleasesTheLock(t *testing.T) {
	t.Parallel()
	options := minted(t)
	func() {
		defer func() {
			if recover() == nil {
				t.Error("the reader did not panic")
			}
		}()
		_, _ = mint.Mint(t.Context(), options, mint.Input{Paths: []string{"-"}, Stdin: panickingReader{}})
	}()
	if _, err := mint.Rotate(t.Context(), options, mint.Rotation{}); err != nil {
		t.Error(err)
	}
}

func TestRekeyHasADryRun(t *testing.T) {
	t.Parallel()
	options := minted(t)
	identity, err := age.GenerateX25519Identity()
	must(err)
	options.Keys, err = state.ParseKeys([]string{identity.Recipient().String()}, [][]byte{[]byte(identity.String())})
	must(err)
	for _, c := range []struct{ dryRun, changes, sealed bool }{{true, true, false}, {false, true, true}, {true, false, true}} {
		options.DryRun = c.dryRun
		report, err := mint.Rekey(options)
		record, readErr := os.ReadFile(filepath.Join(options.OutputDir, "credmint-state", "records", "shop_uploader.record"))
		if sealed := strings.Contains(string(record), `"sealed"`); err != nil || readErr != nil || report.Changes != c.changes || sealed != c.sealed {
			t.Errorf("%+v: changes %t, sealed %t: %v, %v", c, report.Changes, sealed, err, readErr)
		}
	}
}

func TestARefusalKeepsItsTypeAndAdvice(t *testing.T) {
	t.Parallel()
	options := minted(t)
	must(os.Remove(filepath.Join(options.OutputDir, "credmint-state", "sandbox.json")))
	report, err := mint.Rotate(t.Context(), options, mint.Rotation{All: true})
	refusal, ok := errors.AsType[*mint.Refusal](err)
	if !ok || refusal.Hint != "to make it again, run credmint mint -f PATH" || !refusal.Advice.Commands[0].NeedsInput {
		t.Errorf("got %#v", err)
	}
	if step := report.Credentials[0]; step.Action != mint.Failed || step.SecretChanged {
		t.Errorf("got %+v", step)
	}
}

func TestADeclinedQuestionChangesNothing(t *testing.T) {
	t.Parallel()
	options, no := minted(t), errors.New("no")
	options.Confirm = func(*mint.Report) error { return no }
	if report, err := mint.Destroy(t.Context(), options); !errors.Is(err, no) || report.Changes {
		t.Errorf("changes %t: %v", report.Changes, err)
	}
	if report, err := mint.Verify(t.Context(), options, mint.Input{}); err != nil || report.Attention {
		t.Errorf("%v: %v", report.Findings, err)
	}
}
