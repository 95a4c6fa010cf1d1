// Package bucket gives a test a bucket on a real MinIO, behind a proxy that can lose requests and replies, and end a lease.
package bucket

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/credmint/credmint/internal/install/store/s3"
	"github.com/credmint/credmint/internal/testkit"
)

var shared struct {
	sync.Mutex
	server *MinIO
	users  int
}

// Shared returns the server that the package's tests share, which stops when the last of them ends.
// A test that makes its buckets after t.Parallel, or in subtests, calls it first so that the server starts only once.
func Shared(t testing.TB) *MinIO {
	t.Helper()
	program := testkit.Program(t, "minio")
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil {
		server, err := StartMinIO(program)
		if err != nil {
			t.Fatal(err)
		}
		shared.server = server
	}
	shared.users++
	t.Cleanup(func() {
		shared.Lock()
		defer shared.Unlock()
		if shared.users--; shared.users == 0 {
			shared.server.Stop()
			shared.server = nil
		}
	})
	return shared.server
}

const stateName = "state"

// Bucket is a new, empty bucket.
type Bucket struct {
	// URL is for --state-dir, and Endpoint, which is the proxy, for --s3-endpoint.
	URL, Endpoint string
	Name          string
	Server        *MinIO

	t       testing.TB
	mu      sync.Mutex
	decide  func(Request) Fault
	writes  int
	expired string
	// forwarding is held for reading while MinIO has a request.
	forwarding sync.RWMutex
}

// New makes a bucket. It skips the test as testkit.Program does.
func New(t testing.TB) *Bucket {
	t.Helper()
	b := &Bucket{t: t, Server: Shared(t), Name: strings.ToLower(rand.Text())}
	b.check(b.Server.Client.MakeBucket(context.Background(), b.Name, minio.MakeBucketOptions{}))
	proxy := httptest.NewServer(http.HandlerFunc(b.serve))
	t.Cleanup(proxy.Close)
	b.URL, b.Endpoint = "s3://"+b.Name+"/"+stateName, proxy.URL
	return b
}

func (b *Bucket) check(err error) {
	if b.t.Helper(); err != nil {
		b.t.Fatal(err)
	}
}

// Flags put a run's state in the bucket.
func (b *Bucket) Flags() []string { return []string{"--state-dir", b.URL, "--s3-endpoint", b.Endpoint} }

// Env is the bucket's login, as variables.
func (b *Bucket) Env() map[string]string { return b.Server.Env() }

// Config is the endpoint and the login, for mint.Options.
func (b *Bucket) Config() s3.Config {
	return s3.Config{Endpoint: b.Endpoint, AccessKeyID: accessKeyID, SecretAccessKey: b.Server.secretKey, Region: region, Backoff: time.Millisecond}
}

// Object is the content of the state's object, or nil if there is none.
func (b *Bucket) Object() []byte {
	b.t.Helper()
	body, _, _, err := b.Server.Client.GetObject(context.Background(), b.Name, stateName, minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil
	}
	b.check(err)
	defer body.Close()
	data, err := io.ReadAll(body)
	b.check(err)
	return data
}

// Replace overwrites the state's object, as someone with another program might.
func (b *Bucket) Replace(content string) {
	b.t.Helper()
	_, err := b.Server.Client.Client.PutObject(context.Background(), b.Name, stateName, strings.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
	b.check(err)
}

// ExpireLease makes the state's object look an hour old until it is next written, as if that hour had passed.
// Call it after killing a run, or the next one waits for a minute.
func (b *Bucket) ExpireLease() {
	b.t.Helper()
	// A killed run's last write may still be on its way.
	b.forwarding.Lock()
	defer b.forwarding.Unlock()
	info, err := b.Server.Client.StatObject(context.Background(), b.Name, stateName, minio.StatObjectOptions{})
	if minio.ToErrorResponse(err).Code != minio.NoSuchKey {
		b.check(err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expired = `"` + info.ETag + `"`
}

// Request is one that has just reached the proxy.
type Request struct {
	// Write counts the writes of the state's object from 1, since [Bucket.Intercept] was last called. It is 0 for any other request.
	Write  int
	Method string
}

// Fault says how one request goes wrong. The zero value passes it on.
type Fault struct {
	// Drop closes the connection with no answer, and Status answers with an error.
	Drop   bool
	Status int
	// CarryOut has MinIO do the work first, as when a reply is lost.
	CarryOut bool
	// Then runs before the answer: after the work if CarryOut is set, and otherwise before it.
	Then func()
	// Late has MinIO do the work, and holds its answer back until it returns.
	Late func()
	// Ignore names a header that MinIO does not get.
	Ignore string
}

// Intercept has decide choose the fate of every later request; nil ends that. decide may run concurrently.
func (b *Bucket) Intercept(decide func(Request) Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.decide, b.writes = decide, 0
}

func (b *Bucket) faultFor(r *http.Request) Fault {
	request := Request{Method: r.Method}
	b.mu.Lock()
	decide := b.decide
	if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/"+stateName) {
		b.writes++
		request.Write = b.writes
	}
	b.mu.Unlock()
	if decide == nil {
		return Fault{}
	}
	return decide(request)
}

func (b *Bucket) serve(w http.ResponseWriter, r *http.Request) {
	// With the body in hand, a write is carried out whole, whatever becomes of its sender.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	fault := b.faultFor(r)
	if fault.Ignore != "" {
		r.Header.Del(fault.Ignore)
		r = signer.SignV4(*r, accessKeyID, b.Server.secretKey, "", region)
	}
	answer := httptest.NewRecorder()
	if fault.CarryOut || fault.Late != nil {
		b.forward(answer, r)
	}
	if fault.Then != nil {
		fault.Then()
	}
	switch {
	case fault.Late != nil:
		fault.Late()
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	case fault.Status != 0:
		w.WriteHeader(fault.Status)
	case fault.Drop || fault.CarryOut:
		panic(http.ErrAbortHandler)
	default:
		b.forward(w, r)
	}
}

func (b *Bucket) forward(w http.ResponseWriter, r *http.Request) {
	b.forwarding.RLock()
	defer b.forwarding.RUnlock()
	target, _ := url.Parse(b.Server.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	// MinIO drops a connection after it has refused a write, which would fail the next request at random.
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(response *http.Response) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.expired != "" && response.Header.Get("ETag") == b.expired {
			response.Header.Set("Last-Modified", time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat))
		}
		return nil
	}
	// MinIO finishes the request even if its sender has gone.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	proxy.ServeHTTP(w, r.WithContext(ctx))
}
