package screen

import (
	"bytes"
	"encoding/base64"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// base64Forms has the standard form first. Some MCP servers send the others.
var base64Forms = []*base64.Encoding{
	base64.StdEncoding, base64.URLEncoding, base64.RawStdEncoding, base64.RawURLEncoding,
}

// file screens a file in base64 if it holds text, and returns it redacted, in the form that it came in.
// The bytes say whether it is text: a server calls a file of no known extension application/octet-stream.
func (p *Pass) file(encoded string, nesting int) string {
	text, encode := decodeFile(encoded)
	if text == "" {
		return encoded
	}
	redacted := p.text(member{}, text, nesting)
	if redacted == text {
		return encoded
	}
	return encode(redacted)
}

// FileText returns the text of a file in base64, or "" if it is binary or not base64.
func FileText(encoded string) string {
	text, _ := decodeFile(encoded)
	return text
}

// decodeFile returns the text of a file in base64, or "" if it is not one. encode gives another text the same form.
func decodeFile(encoded string) (text string, encode func(string) string) {
	for _, form := range base64Forms {
		data, err := form.DecodeString(encoded)
		if err != nil {
			continue
		}
		charset := charsetOf(data)
		if charset == nil {
			break
		}
		text, _ = charset.NewDecoder().String(string(data)) // these replace what they cannot convert
		return text, func(changed string) string {
			changed, _ = charset.NewEncoder().String(changed)
			return form.EncodeToString([]byte(changed))
		}
	}
	return "", nil
}

// charsetOf returns how to read a file as text, or nil if it is binary. As for Git, a NUL byte makes it so.
// A PDF may have none, but a redaction would break it.
func charsetOf(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case bytes.IndexByte(data, 0) >= 0, bytes.HasPrefix(data, []byte("%PDF-")):
		return nil
	}
	return encoding.Nop
}
