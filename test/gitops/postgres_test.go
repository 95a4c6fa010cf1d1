package gitops_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/credmint/credmint/internal/testkit"
)

// postgres is a real server in place of the database's pod. Like the image, it takes its login from the first pod alone.
type postgres struct {
	shop      *shop
	dir, port string
	// user is nil unless the test runs as root, which Postgres refuses to be.
	user *syscall.Credential
	// serves is the certificate with which it runs.
	serves []byte
}

// logsIn fails the test unless each client of these generations can log in to each server, since pods restart in any order.
func (s *shop) logsIn(step string, generations ...pods) {
	s.t.Helper()
	read := s.server.Kubelet.ReadBy
	for i, servers := range generations {
		server, runs := servers["db"]
		if !runs {
			continue
		}
		if s.postgres == nil {
			s.postgres = newPostgres(s, read(server, "db-login"))
		}
		s.postgres.serve(read(server, "db-tls"))
		for j, clients := range generations {
			if client, runs := clients["checkout"]; runs {
				if err := s.postgres.logIn(read(client, "db-login"), read(client, "db-tls")["ca.crt"]); err != nil {
					s.t.Fatalf("%s: the client of generation %d cannot log in to the server of generation %d: %v", step, j, i, err)
				}
			}
		}
	}
}

func newPostgres(s *shop, login entries) *postgres {
	s.t.Helper()
	const nobody = 65534
	// Not t.TempDir, whose parent only its owner may enter.
	dir, err := os.MkdirTemp("", "credmint-postgres-")
	s.Check(err)
	db := &postgres{shop: s, dir: dir}
	s.t.Cleanup(func() {
		db.stop()
		s.Check(os.RemoveAll(dir))
	})
	if os.Geteuid() == 0 {
		db.user = &syscall.Credential{Uid: nobody, Gid: nobody}
		s.Check(os.Chown(dir, nobody, nobody))
	}
	db.write("password", login["password"])
	db.run("initdb", "--username="+string(login["username"]), "--pwfile=password", "--no-sync", "--no-locale")
	db.write("data/pg_hba.conf", []byte("hostssl all all 127.0.0.1/32 scram-sha-256\n"))
	return db
}

// serve starts the server again if the certificate is another.
func (db *postgres) serve(secret entries) {
	db.shop.t.Helper()
	if db.serves != nil && bytes.Equal(db.serves, secret["tls.crt"]) {
		return
	}
	db.stop()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	db.shop.Check(err)
	_, db.port, _ = net.SplitHostPort(free.Addr().String())
	db.shop.Check(free.Close())
	db.write("data/server.crt", secret["tls.crt"])
	db.write("data/server.key", secret["tls.key"])
	db.write("data/postgresql.conf", []byte("listen_addresses = '127.0.0.1'\nport = "+db.port+"\nunix_socket_directories = ''\nfsync = off\nssl = on\n"))
	db.run("pg_ctl", "start", "--wait", "--timeout=300", "--log=log")
	db.serves = secret["tls.crt"]
}

func (db *postgres) stop() {
	if db.serves != nil {
		db.serves = nil
		db.run("pg_ctl", "stop", "--mode=fast")
	}
}

// logIn has the settings of the example's client.
func (db *postgres) logIn(login entries, roots []byte) error {
	db.write("roots.crt", roots)
	cmd := exec.Command(testkit.Program(db.shop.t, "psql"), "--no-psqlrc", "--no-password", "--command=select 1", "postgres")
	cmd.Dir, cmd.Env = db.dir, []string{
		"LC_ALL=C", "PGHOSTADDR=127.0.0.1", "PGPORT=" + db.port, "PGHOST=" + db.shop.local("db.shop.svc"), "PGSSLMODE=verify-full",
		"PGSSLROOTCERT=roots.crt", "PGUSER=" + string(login["username"]), "PGPASSWORD=" + string(login["password"]),
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(out)))
	}
	return nil
}

func (db *postgres) write(name string, content []byte) {
	path := filepath.Join(db.dir, name)
	db.shop.Check(os.WriteFile(path, content, 0o600))
	if db.user != nil {
		db.shop.Check(os.Chown(path, int(db.user.Uid), int(db.user.Gid)))
	}
}

func (db *postgres) run(program string, args ...string) {
	db.shop.t.Helper()
	cmd := exec.Command(testkit.Program(db.shop.t, program), append(args, "--pgdata=data")...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = db.dir, []string{"LC_ALL=C"}, &syscall.SysProcAttr{Credential: db.user}
	if out, err := cmd.CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(db.dir, "log"))
		db.shop.t.Fatalf("%s: %v: %s%s", program, err, out, log)
	}
}
