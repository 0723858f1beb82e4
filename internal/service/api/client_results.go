package api

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"

	"longpole/internal/result"
)

// maxField is more than any key or page of a store.
const maxField = 16 << 20

// Summary loads the summary of a job that is done.
func (c *Client) Summary(ctx context.Context, ref string) (*result.Summary, error) {
	summary, err := call[result.Summary](ctx, c, http.MethodGet, jobPath(ref, "/summary"), nil)
	if err != nil {
		return nil, err
	}
	return &summary, nil
}

// Backup streams a backup of the server's store, which only an administrator gets.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return c.open(ctx, http.MethodGet, "/backup", nil)
}

// Tables reads the tables of a job that is done, until ctx ends. The reader is also a result.Seeker and a result.Lister.
func (c *Client) Tables(ctx context.Context, id string) result.PageReader {
	return remoteTables{ctx, c, id}
}

type remoteTables struct {
	ctx    context.Context
	client *Client
	id     string
}

func (t remoteTables) TableNames() ([]string, error) {
	list, err := call[tableList](t.ctx, t.client, http.MethodGet, jobPath(t.id, "/tables"), nil)
	return list.Tables, err
}

func (t remoteTables) Pages(table string, visit func(key, page []byte) error) error {
	return t.PagesFrom(table, nil, visit)
}

func (t remoteTables) PagesFrom(table string, from []byte, visit func(key, page []byte) error) error {
	q := url.Values{"table": {table}, "from": {hex.EncodeToString(from)}}
	body, err := t.client.open(t.ctx, http.MethodGet, jobPath(t.id, "/pages?"+q.Encode()), nil)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	stream := bufio.NewReader(body)
	var key, page []byte
	for {
		if key, err = readField(stream, key); errors.Is(err, errEndOfPages) {
			_, _ = stream.Peek(1) // lets the connection be used again
			return nil
		} else if err == nil {
			page, err = readField(stream, page)
		}
		if err != nil {
			return t.client.unreadable(err)
		}
		if err := visit(key, page); err != nil {
			return err
		}
	}
}

var errEndOfPages = errors.New("the pages end")

func readField(from io.Reader, space []byte) ([]byte, error) {
	var size uint32
	switch err := binary.Read(from, binary.BigEndian, &size); {
	case err != nil:
		return nil, err
	case size == endOfPages:
		return nil, errEndOfPages
	case size > maxField:
		return nil, errors.New("a page is too large")
	}
	space = slices.Grow(space[:0], int(size))[:size]
	_, err := io.ReadFull(from, space)
	return space, err
}
