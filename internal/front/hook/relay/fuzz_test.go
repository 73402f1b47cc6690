package relay

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/front/hook/relay/client"
)

// A request's header that is accepted has a size and a time within bounds.
func FuzzHeader(f *testing.F) {
	for _, line := range []string{
		"claude-code 5000 12\n", "codex 9223372036854775807 0\n", "gemini 1 -1\n", "GET / HTTP/1.1\r\n",
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, request string) {
		h, err := readHeader(bufio.NewReader(strings.NewReader(request)))
		if err == nil && (h.size < 0 || h.timeout < 0 || h.timeout > maxTimeout || !strings.Contains(request, h.host)) {
			t.Fatalf("it is read as %+v", h)
		}
	})
}

// A hook prints an answer only if it came whole, so a gate that dies as it replies has allowed nothing.
func FuzzReply(f *testing.F) {
	f.Add("{}", uint8(0))
	f.Add("refuse 1\nx", uint8(1))
	f.Add("", uint8(1))
	f.Fuzz(func(t *testing.T, answer string, lost uint8) {
		for _, kind := range []string{client.Answered, client.Refused} {
			reply := fmt.Sprintf("%s %d\n%s", kind, len(answer), answer)
			conn := struct {
				io.Reader
				io.Writer
			}{strings.NewReader(reply[:max(0, len(reply)-int(lost))]), io.Discard}
			got, err := client.Exchange(conn, "codex", nil, time.Second)
			if (err == nil) != (kind == client.Answered && lost == 0) || err == nil && string(got) != answer {
				t.Fatalf("%q less %d bytes gives %q (%v)", reply, lost, got, err)
			}
		}
	})
}
