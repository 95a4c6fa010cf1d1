package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/credmint/credmint/internal/problem"
)

// Object is one object in a bucket. It is not safe for concurrent use.
type Object struct {
	*client
	bucket, name string
}

// Open checks an s3:// URL and the configuration, and sends nothing yet. tokens is nil if the run has no IAM login.
func Open(url string, config Config, tokens Tokens) (*Object, error) {
	bucket, name, problems := parseURL(url)
	endpoint, ofEndpoint := parseEndpoint(config.Endpoint)
	if problems.Add(ofEndpoint...); endpoint != nil {
		problems.Add(config.checkLogin(endpoint, tokens != nil)...)
	}
	if len(problems) > 0 {
		return nil, problems.Err()
	}
	c, err := newClient(endpoint, config, tokens)
	return &Object{c, bucket, name}, err
}

func (o *Object) String() string { return "s3://" + o.bucket + "/" + o.name }

// Version is an object as one read found it. The zero value stands for no object.
type Version struct {
	Data []byte
	ETag string
	// Age is the least time that has passed since it was written, by the server's own clock.
	Age time.Duration
}

// Get reads an object's first bytes, up to the limit.
func (o *Object) Get(ctx context.Context, limit int64) (found Version, _ error) {
	var options minio.GetObjectOptions
	if err := options.SetRange(0, limit-1); err != nil {
		return found, err
	}
	err := o.send(ctx, func(ctx context.Context) error {
		body, info, header, err := o.core.GetObject(ctx, o.bucket, o.name, options)
		if err != nil {
			return err
		}
		defer body.Close()
		found = Version{ETag: info.ETag}
		if now, err := http.ParseTime(header.Get("Date")); err == nil {
			found.Age = now.Sub(info.LastModified) - time.Second // Both are in whole seconds.
		}
		found.Data, err = io.ReadAll(io.LimitReader(body, limit))
		return err
	})
	switch code := minio.ToErrorResponse(err).Code; {
	case code == minio.NoSuchKey:
		return Version{}, nil
	case code == minio.InvalidRange:
		return Version{ETag: "empty"}, nil
	case err == nil && found.ETag == "":
		err = errNoETag
	}
	return found, o.explain("reading "+o.String(), err)
}

var errNoETag = errors.New("the server's reply has no ETag")

// Put replaces the version that has this ETag or, given none, makes the object. It returns the new ETag.
// A write that has failed may have been stored all the same, if its reply was lost.
func (o *Object) Put(ctx context.Context, data []byte, etag string) (string, error) {
	etag, err := o.put(ctx, o.name, data, etag)
	return etag, o.explain("writing "+o.String(), err)
}

func (o *Object) put(ctx context.Context, name string, data []byte, etag string) (stored string, _ error) {
	options := minio.PutObjectOptions{DisableContentSha256: true} // The digest goes in a header, which every server takes.
	if etag == "" {
		options.SetMatchETagExcept("*")
	} else {
		options.SetMatchETag(etag)
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(data))
	err := o.send(ctx, func(ctx context.Context) error {
		info, err := o.core.PutObject(ctx, o.bucket, name, bytes.NewReader(data), int64(len(data)), "", digest, options)
		stored = info.ETag
		return err
	})
	if err == nil && stored == "" {
		err = errNoETag
	}
	return stored, err
}

// checkSuffix names the object that CheckConditions keeps beside the real one.
const checkSuffix = ".credmint-check"

// CheckConditions refuses a server that would let two runs overwrite each other. It tries two writes that must fail, on an
// object of its own. That object stays, so the login needs no right to delete, and a later check stores nothing.
func (o *Object) CheckConditions(ctx context.Context) error {
	const wrongETag = "00000000000000000000000000000000"
	accepts := func(etag string) (bool, error) {
		// It is empty, since a server may drop the connection if it has refused a body without reading it.
		_, err := o.put(ctx, o.name+checkSuffix, nil, etag)
		if minio.ToErrorResponse(err).StatusCode == http.StatusPreconditionFailed {
			return false, nil
		}
		return err == nil, o.explain("writing "+o.String()+checkSuffix, err)
	}
	ignored := func(header string) error {
		return problem.Refuse(fmt.Sprintf("%s ignores %s on a write, so two runs could overwrite each other's state", o.core.EndpointURL().Host, header),
			"use a server that enforces conditional writes, or keep the state in a folder")
	}
	accepted, err := accepts("")
	if accepted { // The first time, it was right to.
		accepted, err = accepts("")
	}
	if accepted || err != nil {
		return cmp.Or(err, ignored("If-None-Match"))
	}
	if accepted, err = accepts(wrongETag); accepted {
		return ignored("If-Match")
	}
	return err
}
