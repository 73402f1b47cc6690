package mcp

import (
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// postOverHTTP2 posts to a server that gives its first few requests a refusal, and answers the others. It returns how
// many requests arrived.
func postOverHTTP2(t *testing.T, refusals int, refuse func(*http2.Framer, uint32) error) (int, error) {
	var arrived atomic.Int32
	serve := func(_ *http.Server, conn *tls.Conn, _ http.Handler) {
		io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
		frames := http2.NewFramer(conn, conn)
		frames.WriteSettings()
		for frame, err := frames.ReadFrame(); err == nil; frame, err = frames.ReadFrame() {
			data, isData := frame.(*http2.DataFrame)
			switch {
			case !isData || len(data.Data()) == 0:
			case int(arrived.Add(1)) <= refusals:
				refuse(frames, data.StreamID)
			default:
				const status200 = 0x88
				frames.WriteHeaders(http2.HeadersFrameParam{
					StreamID: data.StreamID, BlockFragment: []byte{status200}, EndHeaders: true, EndStream: true,
				})
			}
		}
	}
	server := httptest.NewUnstartedServer(nil)
	server.EnableHTTP2 = true
	server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": serve}
	server.StartTLS()
	t.Cleanup(server.Close)
	defer server.CloseClientConnections()
	client := &http.Client{Transport: sendOnce{server.Client().Transport}}
	response, err := client.Post(server.URL, "application/json", strings.NewReader("{}"))
	if err == nil {
		response.Body.Close()
	}
	return int(arrived.Load()), err
}

func TestOnlyARequestThatHTTP2TurnsAwayIsSentAgain(t *testing.T) {
	for name, refuse := range map[string]func(*http2.Framer, uint32) error{
		"GOAWAY":         func(f *http2.Framer, _ uint32) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) },
		"REFUSED_STREAM": func(f *http2.Framer, id uint32) error { return f.WriteRSTStream(id, http2.ErrCodeRefusedStream) },
	} {
		if arrived, err := postOverHTTP2(t, 1, refuse); arrived != 2 || err != nil {
			t.Errorf("after one %s, %d requests arrived: %v", name, arrived, err)
		}
		if arrived, err := postOverHTTP2(t, 9, refuse); arrived != 2 || !errors.As(err, new(*notRunError)) {
			t.Errorf("with %s for each, %d requests arrived: %v", name, arrived, err)
		}
	}
	reset := func(f *http2.Framer, id uint32) error { return f.WriteRSTStream(id, http2.ErrCodeProtocol) }
	if arrived, err := postOverHTTP2(t, 1, reset); arrived != 1 || err == nil || errors.As(err, new(*notRunError)) {
		t.Errorf("after a reset, %d requests arrived: %v", arrived, err)
	}
}

// A server behind a proxy that ends TLS often redirects /mcp to http://HOST/mcp/.
func TestARedirectOutOfTLSIsNotRecommended(t *testing.T) {
	first := httptest.NewRequest(http.MethodPost, "https://bank.example/mcp", nil)
	next := httptest.NewRequest(http.MethodPost, "http://bank.example/mcp/", nil)
	testkit.Refused(t, checkRedirect(next, []*http.Request{first}), "try that address with https")
}
