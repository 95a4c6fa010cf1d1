package testkit

import (
	"bytes"
	"net"
	"os/exec"
	"testing"
	"time"
)

// FreeAddress is a HOST:PORT on loopback that nothing used a moment ago.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// Serve runs a server until the test ends, and returns once it is ready. prepare is called again if the server exits first, as when its port was taken.
func Serve(t testing.TB, prepare func() *exec.Cmd, ready func() error) {
	t.Helper()
	var output bytes.Buffer
	for range 5 {
		output.Reset()
		server, exited := prepare(), make(chan struct{})
		server.Stdout, server.Stderr = &output, &output
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		go func() {
			_ = server.Wait()
			close(exited)
		}()
		t.Cleanup(func() {
			_ = server.Process.Kill()
			<-exited
		})
		if becomesReady(t, ready, exited) {
			return
		}
	}
	t.Fatalf("the server does not start:\n%s", &output)
}

func becomesReady(t testing.TB, ready func() error, exited <-chan struct{}) bool {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; {
		select {
		case <-exited:
			return false
		case <-time.After(20 * time.Millisecond):
		}
		if err := ready(); err == nil {
			return true
		} else if time.Now().After(deadline) {
			t.Fatalf("the server is not ready: %v", err)
		}
	}
}
