package api

import (
	"context"
	"io"
	"net/http"
	"net/url"
)

// Export has the service write a job. The query holds the format and its options.
func (c *Client) Export(ctx context.Context, id string, query url.Values) (io.ReadCloser, error) {
	return c.open(ctx, http.MethodGet, jobPath(id, "/export?"+query.Encode()), nil)
}
