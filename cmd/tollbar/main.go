// Command tollbar is a zero-trust gate for AI agents' tool calls.
package main

import (
	"os"
	_ "time/tzdata" // for rules that name a time zone, on Windows and in the image, which have no such files

	"github.com/tollbar/tollbar/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
