package oauthclient

import (
	"bytes"
	"io"
	"net/http"
	"slices"
)

// minHidden is the length from which a token is hidden. A shorter one could stand in an answer by chance.
const minHidden = 16

// withoutEcho has the answers of send show stars in place of the token, which a server may quote in an error or a
// tool's result.
func withoutEcho(send Send) Send {
	return func(token string) (*http.Response, error) {
		response, err := send(token)
		if err == nil && len(token) >= minHidden {
			response.Body = &hidingReader{ReadCloser: response.Body, token: []byte(token)}
		}
		return response, err
	}
}

// hidingReader holds back only what may be the start of the token, so it delays no whole event of a stream.
type hidingReader struct {
	io.ReadCloser
	token       []byte
	ready, held []byte
	err         error
}

func (r *hidingReader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.ReadCloser.Read(p)
		text := bytes.ReplaceAll(slices.Concat(r.held, p[:n]), r.token, bytes.Repeat([]byte("*"), len(r.token)))
		end := len(text)
		if r.err == nil {
			end = r.startOfPart(text)
		}
		r.ready, r.held = text[:end], text[end:]
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	if len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}

// startOfPart returns where a text's end starts to spell the token, or else its length.
func (r *hidingReader) startOfPart(text []byte) int {
	start := max(len(text)-len(r.token), 0)
	for !bytes.HasPrefix(r.token, text[start:]) {
		start++
	}
	return start
}
