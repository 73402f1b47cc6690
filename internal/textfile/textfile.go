// Package textfile reads text as editors, shells and spreadsheets save it.
package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// MaxSize is the most that Read accepts.
const MaxSize = 64 << 20

// BOM is the byte order mark in UTF-8.
const BOM = "\xef\xbb\xbf"

// Decode returns r as UTF-8, converting it if it is UTF-16. It waits for no
// more than the first byte, so it can read from a pipe that expects an answer.
func Decode(r io.Reader) io.Reader {
	in := bufio.NewReader(r)
	head, _ := in.Peek(1) // a read error shows again on the next read
	if len(head) == 1 && (head[0] >= 0xfe || in.Buffered() > 1) {
		head, _ = in.Peek(2)
	}
	switch {
	case len(head) < 2:
	case head[0] == 0xff && head[1] == 0xfe, head[0] != 0 && head[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(in)
	case head[0] == 0xfe && head[1] == 0xff, head[0] == 0 && head[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(in)
	}
	return in
}

// Unpack is Decode for a stream that may be gzipped.
func Unpack(r io.Reader) (io.Reader, error) {
	in := bufio.NewReader(r)
	if magic, _ := in.Peek(2); string(magic) != "\x1f\x8b" {
		return Decode(in), nil
	}
	unzipped, err := gzip.NewReader(in)
	if err != nil {
		return nil, err
	}
	return Decode(unzipped), nil
}

// Read returns a file as UTF-8 with plain line feeds and no byte order mark.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(Decode(f), MaxSize+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, MaxSize>>20)
	}
	data = bytes.TrimLeft(data, BOM)
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(data) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s:%d: this is not UTF-8 text; save the file as UTF-8", path, number)
		}
	}
	return data, nil
}

func unreadable(path string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("cannot read %s: %w", path, err)
}
