package bucket

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	accessKeyID = "credmint-test"
	region      = "us-east-1"
	// patience is for a small machine that is running other packages' tests under the race detector.
	patience = 2 * time.Minute
)

// MinIO is a running server.
type MinIO struct {
	URL string
	// Client signs in as the server's admin.
	Client *minio.Core

	secretKey, dir string
	process        *os.Process
	ended          chan struct{}
}

// StartMinIO runs the program on loopback, with an empty folder of its own. A test calls [New] instead.
func StartMinIO(program string) (server *MinIO, err error) {
	// Another process may take the port between its choice and its use.
	for range 3 {
		server = &MinIO{secretKey: rand.Text(), ended: make(chan struct{})}
		if err = server.start(program); err == nil {
			return server, nil
		}
		server.Stop()
	}
	return nil, err
}

func (m *MinIO) start(program string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := listener.Addr().String()
	m.URL = "http://" + address
	if m.dir, err = os.MkdirTemp("", "credmint-minio-"); errors.Join(err, listener.Close()) != nil {
		return fmt.Errorf("preparing MinIO's folder and port: %w", err)
	}
	if m.Client, err = minio.NewCore(address, &minio.Options{Creds: credentials.NewStaticV4(accessKeyID, m.secretKey, ""), Region: region}); err != nil {
		return err
	}
	var output bytes.Buffer
	cmd := exec.Command(program, "server", "--quiet", "--address", address, m.dir+"/data")
	cmd.Env = []string{"HOME=" + m.dir, "MINIO_ROOT_USER=" + accessKeyID, "MINIO_ROOT_PASSWORD=" + m.secretKey, "MINIO_UPDATE=off", "MINIO_BROWSER=off"}
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return err
	}
	m.process = cmd.Process
	go func() {
		_ = cmd.Wait()
		close(m.ended)
	}()
	for deadline := time.After(patience); !m.isReady(); {
		select {
		case <-m.ended:
			return fmt.Errorf("MinIO ended: %s", &output)
		case <-deadline:
			return errors.New("MinIO did not become ready")
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

func (m *MinIO) isReady() bool {
	response, err := (&http.Client{Timeout: 5 * time.Second}).Get(m.URL + "/minio/health/cluster")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// Env is the server's login, as variables.
func (m *MinIO) Env() map[string]string {
	return map[string]string{"AWS_ACCESS_KEY_ID": accessKeyID, "AWS_SECRET_ACCESS_KEY": m.secretKey}
}

// Stop ends the server, and removes its data.
func (m *MinIO) Stop() {
	if m.process != nil {
		_ = m.process.Kill()
		<-m.ended
	}
	_ = os.RemoveAll(m.dir)
}
