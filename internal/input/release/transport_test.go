package release

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// fakeRegistry answers without a network.
type fakeRegistry func(*http.Request) (io.Reader, error)

func (f fakeRegistry) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := f(req)
	if err != nil {
		return nil, err
	}
	return &http.Response{Body: io.NopCloser(body)}, nil
}

func fetch(url string, registry fakeRegistry) (string, error) {
	resp, err := guardedTransport{next: registry, stall: StallTimeout}.RoundTrip(httptest.NewRequest(http.MethodGet, url, nil))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func TestPlainHTTPIsForLoopbackOnly(t *testing.T) {
	for url, want := range map[string]bool{
		"https://registry.invalid/": true,
		"http://localhost/":         true,
		"http://127.0.0.2:5000/":    true,
		"http://[::1]:5000/":        true,
		"http://registry.invalid/":  false,
		"http://localhost.invalid/": false,
		"http://192.0.2.1:5000/":    false,
		"http://127.0.0.1.invalid/": false,
	} {
		sent := false
		_, err := fetch(url, func(*http.Request) (io.Reader, error) {
			sent = true
			return http.NoBody, nil
		})
		if sent != want || (err == nil) != want {
			t.Errorf("%s: sent is %t, with error %v", url, sent, err)
		}
	}
}

// drip sends a byte after each pause, until the request is cancelled.
func drip(pauses ...time.Duration) fakeRegistry {
	return func(req *http.Request) (io.Reader, error) {
		r, w := io.Pipe()
		go func() {
			for _, pause := range pauses {
				select {
				case <-time.After(pause):
					_, _ = io.WriteString(w, "x")
				case <-req.Context().Done():
				}
			}
			w.CloseWithError(req.Context().Err())
		}()
		return r, nil
	}
}

func TestSilenceEndsATransferButSlownessDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const url, slow = "https://registry.invalid/", StallTimeout - time.Second
		if body, err := fetch(url, drip(slow, slow, slow)); body != "xxx" || err != nil {
			t.Errorf("a slow registry: got %q, %v", body, err)
		}
		for moment, registry := range map[string]fakeRegistry{
			"in the body": drip(slow, 2*StallTimeout),
			"before the headers": func(req *http.Request) (io.Reader, error) {
				<-req.Context().Done()
				return nil, req.Context().Err()
			},
		} {
			if _, err := fetch(url, registry); err == nil || !strings.Contains(err.Error(), "registry.invalid sent nothing for 1m") {
				t.Errorf("silence %s: got %v", moment, err)
			}
		}
	})
}
