package ledger

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// MaxLine bounds one line of an export.
const MaxLine = 1 << 30

var exported = strictjson.Options{Bytes: MaxLine, LooseText: true}

// AppendLine writes a record as one line of an export, without the line feed.
// The header and the body keep their bytes, since those are what is hashed.
func AppendLine(line []byte, r store.Record) []byte {
	line = strconv.AppendInt(append(line, `{"id":`...), r.Number, 10)
	line = append(append(line, `,"header":`...), r.Header...)
	line = append(base64.StdEncoding.AppendEncode(append(line, `,"hash":"`...), r.Hash), '"')
	if r.Salt != nil {
		line = append(base64.StdEncoding.AppendEncode(append(line, `,"salt":"`...), r.Salt), '"')
	}
	if r.Body != nil {
		line = append(append(line, `,"body":`...), r.Body...)
	}
	if r.Checkpoint != nil {
		line = append(append(line, `,"checkpoint":`...),
			bytes.ReplaceAll(strictjson.Encode(string(r.Checkpoint)), []byte("—"), []byte(`\u2014`))...)
	}
	return append(line, '}')
}

// ParseLine reads what AppendLine writes. It takes nothing else, or a line
// could carry text that no hash covers.
func ParseLine(line []byte) (r store.Record, err error) {
	members, err := exported.Object(line)
	if err != nil {
		return r, err
	}
	for _, m := range members {
		text, _ := strictjson.String(m.Value)
		switch m.Name {
		case "id":
			r.Number, err = strconv.ParseInt(string(m.Value), 10, 64)
		case "header":
			r.Header = m.Value
		case "hash":
			r.Hash, err = base64.StdEncoding.Strict().DecodeString(text)
		case "salt":
			r.Salt, err = base64.StdEncoding.Strict().DecodeString(text)
		case "body":
			r.Body = m.Value
		case "checkpoint":
			r.Checkpoint = append([]byte{}, text...)
		default:
			err = errors.ErrUnsupported
		}
		if err != nil {
			return r, fmt.Errorf("its member %.40q does not belong in an export", m.Name)
		}
	}
	if r.Header == nil {
		return r, errors.New("it has no header, so it is not from `tollbar ledger export`")
	}
	if !bytes.Equal(r.Hash, leafHash(r.Header)) {
		r.Header, r.Body = compact(r.Header), compact(r.Body)
	}
	return r, nil
}

// compact undoes the spaces that another program has put between tokens.
func compact(value []byte) []byte {
	var out bytes.Buffer
	if json.Compact(&out, value) != nil {
		return value
	}
	return out.Bytes()
}
