// Package s3 reaches the one S3 service that the operator has named.
package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"longpole/internal/source/files"
)

// Scheme starts the name of anything in a bucket.
const Scheme = "s3://"

// Settings come from the operator, never from a job. The keys are always those of
// AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or of the AWS credentials file.
type Settings struct {
	// Endpoint is a URL. It defaults to AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, and then Amazon's for the region.
	Endpoint string
	// Region defaults to AWS_REGION, and then AWS_DEFAULT_REGION.
	Region string
	// CA names a file of PEM certificates to trust beside the system's. It defaults to AWS_CA_BUNDLE.
	CA string
	// InstanceRole allows asking the machine's or the pod's identity service for keys.
	InstanceRole bool
}

// Path names an object, or the objects whose keys start with Key and a slash.
type Path struct{ Bucket, Key string }

// Parse reads s3://BUCKET/KEY. It refuses keys that some servers would take for other keys.
func Parse(name string) (Path, error) {
	rest, ok := strings.CutPrefix(name, Scheme)
	bucket, key, _ := strings.Cut(strings.TrimSuffix(rest, "/"), "/")
	if !ok || s3utils.CheckValidBucketName(bucket) != nil || strings.Contains(bucket, ":") {
		return Path{}, fmt.Errorf("%s is not of the form s3://BUCKET/KEY", name)
	}
	odd := func(part string) bool { return slices.Contains([]string{"", ".", ".."}, strings.TrimSpace(part)) }
	if key != "" && (slices.ContainsFunc(strings.Split(key, "/"), odd) || strings.Contains(key, `\`)) {
		return Path{}, fmt.Errorf(`%s has a backslash, or a part that is empty, "." or ".."`, name)
	}
	return Path{bucket, key}, nil
}

func (p Path) String() string { return strings.TrimSuffix(Scheme+p.Bucket+"/"+p.Key, "/") }

// Join returns the path of a name under p.
func (p Path) Join(name string) Path { return Path{p.Bucket, p.prefix() + name} }

// Holds reports whether other is p or lies under it.
func (p Path) Holds(other Path) bool {
	return p.Bucket == other.Bucket && strings.HasPrefix(other.prefix(), p.prefix())
}

func (p Path) prefix() string {
	if p.Key == "" {
		return ""
	}
	return p.Key + "/"
}

// Client is safe for concurrent use. A missing object gives fs.ErrNotExist.
type Client struct{ core *minio.Core }

// requestTimeout bounds a request of a few MiB, with the library's retries.
const requestTimeout = 2 * time.Minute

// New makes no request.
func New(s Settings) (*Client, error) {
	region := cmp.Or(s.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
	endpoint := cmp.Or(s.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"))
	if endpoint == "" && region == "" {
		return nil, errors.New("no S3 service is named: set AWS_ENDPOINT_URL to its address, or AWS_REGION for Amazon's")
	}
	// The library finds Amazon's host for the region.
	address, err := url.Parse(cmp.Or(endpoint, "https://s3.amazonaws.com"))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.User != nil || strings.Trim(address.Path, "/") != "" {
		// It is not quoted, as it may hold a password.
		return nil, errors.New("the S3 endpoint is not of the form https://HOST[:PORT] or http://HOST[:PORT]")
	}
	secure := address.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if ca := cmp.Or(s.CA, os.Getenv("AWS_CA_BUNDLE")); err == nil && secure && ca != "" {
		transport.TLSClientConfig.RootCAs, err = trusting(ca)
	}
	if err != nil {
		return nil, fmt.Errorf("the certificates for S3 cannot be used: %w", files.Passing(err))
	}
	core, err := minio.NewCore(address.Host, &minio.Options{Creds: newKeys(s.InstanceRole), Secure: secure, Region: region, Transport: transport})
	if err != nil {
		return nil, fmt.Errorf("the S3 endpoint cannot be used: %w", err)
	}
	return &Client{core}, nil
}

// trusting keeps the system's authorities too, as one of them may vouch for the provider of the keys.
func trusting(path string) (*x509.CertPool, error) {
	certificates, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool, err := x509.SystemCertPool()
	if err == nil && !pool.AppendCertsFromPEM(certificates) {
		err = fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, err
}

// Object describes an object, or a common prefix in a listing.
type Object struct {
	// Name is relative to what was listed. That of a common prefix ends in a slash.
	Name     string
	Size     int64
	Modified time.Time
	// Note is what Put was given. Only Stat sets it.
	Note string
}

const noteHeader = "X-Amz-Meta-Longpole"

// Stat describes an object.
func (c *Client) Stat(ctx context.Context, p Path) (Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := c.core.StatObject(ctx, p.Bucket, p.Key, minio.StatObjectOptions{})
	return Object{Size: info.Size, Modified: info.LastModified, Note: info.Metadata.Get(noteHeader)}, explain(err)
}

// Read fills into from an offset on, and returns fewer bytes only at the end of the object.
func (c *Client) Read(ctx context.Context, p Path, into []byte, offset int64) (n int, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+int64(len(into))-1); err != nil {
		return 0, err
	}
	// The library repeats a request, but not a body that breaks off.
	for range 3 {
		body, info, header, refusal := c.core.GetObject(ctx, p.Bucket, p.Key, options)
		if minio.ToErrorResponse(refusal).StatusCode == http.StatusRequestedRangeNotSatisfiable {
			return 0, nil
		}
		if refusal != nil {
			return 0, explain(refusal)
		}
		if info.Size < 0 || offset > 0 && info.Size > 0 && header.Get("Content-Range") == "" {
			return 0, errors.Join(errors.New("S3 did not answer with the range of bytes that was asked for"), body.Close())
		}
		n, err = io.ReadFull(body, into[:min(info.Size, int64(len(into)))])
		_ = body.Close() // It was only read.
		if err == nil {
			return n, nil
		}
	}
	return 0, explain(err)
}

// Put writes an object in one request.
func (c *Client) Put(ctx context.Context, p Path, data []byte, note string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := c.core.Client.PutObject(ctx, p.Bucket, p.Key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{
		UserMetadata: map[string]string{noteHeader: note}, DisableMultipart: true, SendContentMd5: true, DisableContentSha256: true,
	})
	return explain(err)
}

// List visits what lies under dir, at every depth if deep, until visit returns false.
func (c *Client) List(ctx context.Context, dir Path, deep bool, visit func(Object) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(requestTimeout, cancel)
	defer stalled.Stop()
	for info := range c.core.ListObjectsIter(ctx, dir.Bucket, minio.ListObjectsOptions{Prefix: dir.prefix(), Recursive: deep}) {
		if info.Err != nil {
			return explain(info.Err)
		}
		stalled.Reset(requestTimeout)
		name, ok := strings.CutPrefix(info.Key, dir.prefix())
		if ok && name != "" && !visit(Object{Name: name, Size: info.Size, Modified: info.LastModified}) {
			return nil
		}
	}
	return explain(ctx.Err())
}

// Remove deletes objects under dir, whether or not they exist.
func (c *Client) Remove(ctx context.Context, dir Path, names []string) error {
	const perRequest = 1000
	for batch := range slices.Chunk(names, perRequest) {
		objects := make(chan minio.ObjectInfo, len(batch))
		for _, name := range batch {
			objects <- minio.ObjectInfo{Key: dir.Join(name).Key}
		}
		close(objects)
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		var err error
		for failure := range c.core.RemoveObjects(ctx, dir.Bucket, objects, minio.RemoveObjectsOptions{}) {
			err = failure.Err
		}
		err = cmp.Or(err, ctx.Err())
		if cancel(); err != nil {
			return explain(err)
		}
	}
	return nil
}

// explain keeps only a missing object apart. A refusal is never taken for a damaged file: keys expire.
func explain(err error) error {
	switch response := minio.ToErrorResponse(err); {
	case err == nil:
		return nil
	case response.Code == minio.NoSuchKey:
		return fs.ErrNotExist
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return errors.New("S3 has a certificate from an unknown authority: name that authority's in AWS_CA_BUNDLE, or with a service's --s3-ca")
	case response.StatusCode == http.StatusForbidden:
		return fmt.Errorf("S3 refuses access (%s): check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy", response.Code)
	}
	return fmt.Errorf("S3: %w", files.Passing(err))
}
