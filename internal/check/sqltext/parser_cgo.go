//go:build cgo

package sqltext

import "github.com/pganalyze/pg_query_go/v6/parser"

// The package above this one would register protobuf types at every start.
var scan, parse = parser.ScanToProtobuf, parser.ParseToJSON
