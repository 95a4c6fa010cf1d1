package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"filippo.io/age"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

// children measures the runs that depend on another program. It needs sops on PATH.
func (b *bench) children() {
	sops, key := must(exec.LookPath("sops")), must(age.GenerateX25519Identity())
	dir := b.folder(certificates(100, ecdsaKey))
	env := []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "CREDMINT_AGE_RECIPIENTS=" + key.Recipient().String(), "CREDMINT_AGE_IDENTITY=" + key.String()}
	rules := fmt.Sprintf("creation_rules: [{path_regex: leaf-1, age: %[1]s}, {age: %[1]s}]", key.Recipient())
	check(os.WriteFile(filepath.Join(dir, ".sops.yaml"), []byte(rules), 0o600))
	mint := func(beforeSOPS string) *exec.Cmd {
		check(os.WriteFile(filepath.Join(dir, "sops"), []byte("#!/bin/sh\n"+beforeSOPS+"\nexec "+sops+` "$@"`), 0o700)) //nolint:gosec // It is a program.
		return b.command(dir, env, "mint", "--sops", "-f", "input.yaml")
	}
	run(mint(""))
	idle := run(mint("printf x >> calls"))
	b.counts("An idle run over 100 Secrets, with two sops rules", idle.time, len(must(os.ReadFile(filepath.Join(dir, "calls")))), "sops processes", 2)

	b.stops("SIGTERM while sops hangs", mint("sleep 600"), time.Second)
	b.stops("SIGTERM while 10,000 certificates are read", b.command(b.folder(certificates(10000, ecdsaKey)), nil, "mint", "-f", "input.yaml"), 200*time.Millisecond)
	b.stops("SIGTERM while they are made", b.command(b.folder(certificates(10000, ecdsaKey)), nil, "mint", "-f", "input.yaml"), 5*time.Second)

	sealed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer sealed.Close()
	outage := func(count int) time.Duration {
		var input strings.Builder
		input.WriteString(clitest.Issuer("bench/vault", fmt.Sprintf("vault: {server: %q, path: pki/sign/any, auth: {}}", sealed.URL)))
		for i := range count {
			input.WriteString(clitest.Certificate(fmt.Sprint("bench/leaf-", i), "vault", "commonName: leaf"))
		}
		return runTo(1, b.command(b.folder(input.String()), []string{"VAULT_TOKEN=bench"}, "mint", "-f", "input.yaml", "--vault-addr", sealed.URL)).time
	}
	b.atMost("256 certificates from a Vault that is down", outage(256), "one", outage(1), 2)
}

// stops times a run from the signal until it, and each child that has its output, has ended.
func (b *bench) stops(work string, cmd *exec.Cmd, after time.Duration) {
	cmd.Stdout, cmd.Stderr = io.Discard, io.Discard
	check(cmd.Start())
	time.Sleep(after)
	took := timed(func() {
		check(cmd.Process.Signal(syscall.SIGTERM))
		_ = cmd.Wait()
	})
	b.row(work, took, "", "", "under 2 s", took < 2*time.Second && cmd.ProcessState.ExitCode() == 1)
}
