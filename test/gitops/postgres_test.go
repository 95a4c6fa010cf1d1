package gitops_test

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/postgres"
)

// dbServer is a real server in place of the database's pod. Like the image, it takes its login from the first pod alone.
type dbServer struct {
	*postgres.Server
	shop *shop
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
		if s.database == nil {
			s.database = newDBServer(s, read(server, "db-login"))
		}
		s.database.serve(read(server, "db-tls"))
		for j, clients := range generations {
			if client, runs := clients["checkout"]; runs {
				if err := s.database.logIn(read(client, "db-login"), read(client, "db-tls")["ca.crt"]); err != nil {
					s.t.Fatalf("%s: the client of generation %d cannot log in to the server of generation %d: %v", step, j, i, err)
				}
			}
		}
	}
}

func newDBServer(s *shop, login entries) *dbServer {
	s.t.Helper()
	db := &dbServer{Server: postgres.New(s.t, string(login["username"]), string(login["password"])), shop: s}
	db.Allow("hostssl all all 127.0.0.1/32 scram-sha-256")
	return db
}

// serve starts the server again if the certificate is another.
func (db *dbServer) serve(secret entries) {
	db.shop.t.Helper()
	if db.serves != nil && bytes.Equal(db.serves, secret["tls.crt"]) {
		return
	}
	db.Mount(secret)
	db.Start()
	db.serves = secret["tls.crt"]
}

// logIn has the settings of the example's client.
func (db *dbServer) logIn(login entries, roots []byte) error {
	cmd := exec.Command(testkit.Program(db.shop.t, "psql"), "--no-psqlrc", "--no-password", "--command=select 1", "postgres")
	cmd.Env = []string{
		"LC_ALL=C", "PGHOSTADDR=127.0.0.1", "PGPORT=" + db.Port, "PGHOST=" + db.shop.local("db.shop.svc"), "PGSSLMODE=verify-full",
		"PGSSLROOTCERT=" + db.Write("roots.crt", roots), "PGUSER=" + string(login["username"]), "PGPASSWORD=" + string(login["password"]),
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(out)))
	}
	return nil
}
