//go:build !cgo

package sqltext

import "github.com/wasilibs/go-pgquery/parser"

// This is the same parser as WebAssembly, which is compiled on first use.
var scan, parse = parser.ScanToProtobuf, parser.ParseToJSON
