// Package postgres runs a real PostgreSQL server on loopback for a test.
package postgres

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
)

// Server serves TLS with the files tls.crt and tls.key, which a test writes before it calls Start.
type Server struct {
	// Port changes at each Start.
	Port string

	t   testing.TB
	dir string
	// user is nil unless the test runs as root, which Postgres refuses to be.
	user    *syscall.Credential
	running bool
}

// New makes a database with this superuser, whose password may be empty. The server is stopped when the test ends.
func New(t testing.TB, superuser, password string) *Server {
	t.Helper()
	const nobody = 65534
	s := &Server{t: t}
	if os.Geteuid() == 0 {
		s.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	// Not t.TempDir, whose parent only its owner may enter.
	dir, err := os.MkdirTemp("", "credmint-postgres-")
	s.check(err)
	s.dir = dir
	t.Cleanup(func() {
		s.stop()
		s.check(os.RemoveAll(dir))
	})
	s.own(dir)
	args := []string{"--username=" + superuser, "--no-sync", "--no-locale"}
	if password != "" {
		s.Write("../password", []byte(password)) // initdb makes the data folder.
		args = append(args, "--pwfile=password")
	}
	s.run("initdb", args...)
	return s
}

// Write puts a file in the data folder, where the settings' relative paths lead, and returns its path.
func (s *Server) Write(name string, content []byte) string {
	s.t.Helper()
	path := filepath.Join(s.dir, "data", name)
	s.check(os.WriteFile(path, content, 0o600))
	s.own(path)
	return path
}

// Mount gives the server a Secret's entries as files, as kubelet would.
func (s *Server) Mount(secret map[string][]byte) {
	s.t.Helper()
	for entry, value := range secret {
		s.Write(entry, value)
	}
}

// Allow sets the lines of pg_hba.conf.
func (s *Server) Allow(lines ...string) {
	s.t.Helper()
	s.Write("pg_hba.conf", []byte(strings.Join(lines, "\n")+"\n"))
}

// Start starts the server with these further lines of postgresql.conf. A server that runs is stopped first.
func (s *Server) Start(settings ...string) {
	s.t.Helper()
	s.stop()
	_, s.Port, _ = net.SplitHostPort(testkit.FreeAddress(s.t))
	s.Write("postgresql.conf", []byte("listen_addresses = '127.0.0.1'\nport = "+s.Port+"\nunix_socket_directories = ''\nfsync = off\n"+
		"ssl = on\nssl_cert_file = 'tls.crt'\nssl_key_file = 'tls.key'\n"+strings.Join(settings, "\n")))
	s.run("pg_ctl", "start", "--wait", "--timeout=300", "--log=log")
	s.running = true
}

// Reload tells the server to read its files again, which it does in its own time.
func (s *Server) Reload() {
	s.t.Helper()
	s.run("pg_ctl", "reload")
}

// Log is what the server has logged so far.
func (s *Server) Log() string {
	log, _ := os.ReadFile(filepath.Join(s.dir, "log")) // There is none before the first start.
	return string(log)
}

func (s *Server) stop() {
	if s.t.Helper(); s.running {
		s.running = false
		s.run("pg_ctl", "stop", "--mode=fast")
	}
}

func (s *Server) run(program string, args ...string) {
	s.t.Helper()
	cmd := exec.Command(testkit.Program(s.t, program), append(args, "--pgdata=data")...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = s.dir, []string{"LC_ALL=C"}, &syscall.SysProcAttr{Credential: s.user}
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v: %s%s", program, err, out, s.Log())
	}
}

func (s *Server) own(path string) {
	if s.t.Helper(); s.user != nil {
		s.check(os.Chown(path, int(s.user.Uid), int(s.user.Gid)))
	}
}

func (s *Server) check(err error) {
	if s.t.Helper(); err != nil {
		s.t.Fatal(err)
	}
}
