// Package s3 reads one object in an S3 bucket, and replaces it on condition that nobody else has.
package s3

import (
	"context"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// Config says how to reach a bucket. None of it is stored.
type Config struct {
	// Endpoint is the server's URL. It has no default.
	Endpoint string
	// AccessKeyID and SecretAccessKey are the login. At IBM's own hosts, the admin's IAM login serves if both are empty.
	AccessKeyID, SecretAccessKey string
	// SessionToken goes with a temporary access key.
	SessionToken string
	// Region is asked of the server if it is empty.
	Region string
	// Timeout is each request's deadline, by default a minute. Backoff is the first wait before another try, by default 250 ms.
	Timeout, Backoff time.Duration
}

// Tokens returns an IAM token other than the refused one, which is empty at first.
type Tokens func(ctx context.Context, refused string) (string, error)

var scheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)

// IsURL tells a URL from a folder. It is true of any scheme, so that a mistyped one is refused, and makes no folder.
func IsURL(text string) bool { return scheme.MatchString(text) }

// objectName admits nothing that a server or a proxy might rewrite.
var objectName = regexp.MustCompile(`^\w[\w.-]*(/\w[\w.-]*)*$`)

const longestName = 512

// parseURL never quotes the text, which may hold a password.
func parseURL(text string) (bucket, name string, _ manifests.Problems) {
	rest, isS3 := strings.CutPrefix(text, "s3://")
	bucket, name, _ = strings.Cut(rest, "/")
	if !isS3 || s3utils.CheckValidBucketNameStrict(bucket) != nil || !objectName.MatchString(name) || len(name) > longestName {
		return "", "", problem.Usage("the state's URL is not of the form s3://BUCKET/NAME",
			"give a bucket and an object's name, of letters, digits and ._- with / between its parts; the server goes in --s3-endpoint")
	}
	return bucket, name, nil
}

func parseEndpoint(text string) (*url.URL, manifests.Problems) {
	const example = "https://s3.us-south.cloud-object-storage.appdomain.cloud"
	if text == "" {
		return nil, problem.Usage("the state is in a bucket, and this run names no server", "pass --s3-endpoint URL, such as "+example)
	}
	endpoint, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || endpoint.Hostname() == "" || endpoint.User != nil || endpoint.Path != "" || strings.ContainsAny(text, "?#") {
		return nil, problem.Usage("--s3-endpoint must be a URL with no login, path or query", "write it like "+example)
	}
	endpoint.Host = strings.ToLower(endpoint.Host)
	address, _ := netip.ParseAddr(endpoint.Hostname())
	isLocal := endpoint.Scheme == "http" && (address.IsLoopback() || endpoint.Hostname() == "localhost")
	if endpoint.Scheme != "https" && !isLocal {
		return nil, problem.Usage("the endpoint "+endpoint.String()+" would let anyone on the network change the state", "use https")
	}
	return endpoint, nil
}

var ibmHost = regexp.MustCompile(`^s3\.(private\.|direct\.)?[a-z0-9-]+\.cloud-object-storage\.appdomain\.cloud(:443)?$`)

// checkLogin lets the admin's token go to IBM's own hosts alone, as it opens the whole account.
func (c Config) checkLogin(endpoint *url.URL, hasIAMLogin bool) manifests.Problems {
	const exportKeys = "export AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
	switch {
	case c.AccessKeyID != "" && c.SecretAccessKey != "":
		return nil
	case c.AccessKeyID != "" || c.SecretAccessKey != "":
		return problem.Usage("the bucket's login has only one half of an access key", exportKeys)
	case !ibmHost.MatchString(endpoint.Host):
		return problem.Usage("there is no login for "+endpoint.Host+"; an IAM login goes only to IBM Cloud Object Storage", exportKeys)
	case !hasIAMLogin:
		return problem.Usage("there is no login for "+endpoint.Host, "export IC_API_KEY, or "+exportKeys)
	}
	return nil
}
