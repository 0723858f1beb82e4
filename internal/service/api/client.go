package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

const (
	// answerTimeout is how long a server may take to begin its answer. It may first have to move an upload to its bucket.
	answerTimeout = 10 * time.Minute
	// leaderPatience covers a coordinator's start, or its wait for the lease of one that died.
	leaderPatience = 30 * time.Second
	retryGap       = 100 * time.Millisecond
)

// Client calls a server. It is safe for concurrent use.
type Client struct {
	base, token string
	http        *http.Client
}

// NewClient prepares to call the server at an http or https URL. A token in the URL, as `serve` prints
// it, is used if no other is given. A caFile holds the PEM certificates to trust in place of the system's.
func NewClient(server, token, caFile string) (*Client, error) {
	u, err := url.Parse(server)
	// The URL is not quoted, as it may hold a token.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		return nil, errors.New("the server must be a URL such as https://longpole.example.org or http://127.0.0.1:8080")
	}
	if token = strings.TrimSpace(token); token == "" {
		token = tokenIn(u)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout, transport.ExpectContinueTimeout = answerTimeout, headerTimeout
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read the certificates to trust: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
		}
	}
	return &Client{
		base: u.Scheme + "://" + u.Host + strings.TrimRight(u.EscapedPath(), "/"), token: token,
		http: &http.Client{
			Transport: transport,
			// Following a redirect would turn a POST into a GET.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// URL names the server, without any token.
func (c *Client) URL() string { return c.base }

// Close drops the connections that are kept for further calls.
func (c *Client) Close() { c.http.CloseIdleConnections() }

func jobPath(ref, rest string) string {
	// Dots are escaped too, lest ".." name another route.
	return "/jobs/" + strings.ReplaceAll(url.PathEscape(ref), ".", "%2E") + rest
}

func (c *Client) request(ctx context.Context, method, path string, body io.Reader) (*http.Request, error) {
	r, err := http.NewRequestWithContext(ctx, method, c.base+v1+path, body)
	if err == nil && c.token != "" {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
	return r, err
}

// send returns the body of a success, and an *Error for a refusal.
func (c *Client) send(r *http.Request) (io.ReadCloser, error) {
	answer, err := c.http.Do(r)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, c.unreachable(failed.Err)
	} else if err != nil {
		return nil, err
	}
	if answer.StatusCode < http.StatusMultipleChoices {
		return answer.Body, nil
	}
	defer func() { _ = answer.Body.Close() }()
	refusal := new(Error)
	if json.NewDecoder(io.LimitReader(answer.Body, 1<<20)).Decode(refusal) != nil || refusal.Code == "" {
		return nil, fmt.Errorf("%s answered %q, and not as longpole does; check the URL, and whether it needs https", c.base, answer.Status)
	}
	return nil, refusal
}

func (c *Client) unreachable(cause error) error {
	if errors.As(cause, new(x509.UnknownAuthorityError)) {
		return fmt.Errorf("cannot trust %s (%w); name its authority's certificate with --ca", c.base, cause)
	}
	return fmt.Errorf("cannot reach %s: %w", c.base, cause)
}

func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Code == code
}

// untilLeading repeats a call that was refused only because the coordinator does not lead yet.
func untilLeading(ctx context.Context, call func() error) error {
	for giveUp := time.Now().Add(leaderPatience); ; {
		if err := call(); !hasCode(err, codeNotLeader) || time.Now().After(giveUp) || !sleep(ctx, retryGap) {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) (slept bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// open makes a request whose body, unless in is nil, is JSON.
func (c *Client) open(ctx context.Context, method, path string, in any) (body io.ReadCloser, err error) {
	var encoded []byte
	if in != nil {
		if encoded, err = json.Marshal(in); err != nil {
			return nil, err
		}
	}
	err = untilLeading(ctx, func() error {
		r, err := c.request(ctx, method, path, bytes.NewReader(encoded))
		if err != nil {
			return err
		}
		if in != nil {
			r.Header.Set("Content-Type", jsonType)
		}
		body, err = c.send(r)
		return err
	})
	return body, err
}

func call[T any](ctx context.Context, c *Client, method, path string, in any) (out T, err error) {
	body, err := c.open(ctx, method, path, in)
	if err != nil {
		return out, err
	}
	err = c.decode(body, &out)
	return out, err
}

func (c *Client) decode(body io.ReadCloser, out any) error {
	defer func() { _ = body.Close() }()
	text, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(text, out)
	}
	return c.unreadable(err)
}

func (c *Client) unreadable(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("the answer of %s was broken off, or is not longpole's: %w", c.base, cause)
}
