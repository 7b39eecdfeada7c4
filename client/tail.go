package client

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"strconv"
)

// CopyLogTail writes the last so many bytes of a log to w.
func (c *Client) CopyLogTail(ctx context.Context, log Log, bytes int64, w io.Writer) error {
	path, tail := "containers/"+log.Container.String()+"/logs/"+log.Name, []string{strconv.FormatInt(-bytes, 10)}
	body, err := c.get(ctx, log.NodeWeb, "/clew/v1/"+path, url.Values{"offset": tail})
	framed := errors.Is(err, fs.ErrNotExist)
	if framed {
		body, err = c.get(ctx, log.NodeWeb, hadoopNodeAPI+path, url.Values{"size": tail})
	}
	if err != nil {
		return err
	}
	defer body.Close()
	text := bufio.NewReader(body)
	if framed {
		length, err := readLogHeader(text)
		if bytes = min(bytes, length); err != nil {
			return err
		}
	}
	_, err = io.Copy(w, io.LimitReader(text, bytes))
	return err
}
