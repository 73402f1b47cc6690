// Command tollbar is a zero-trust gate for AI agents' tool calls.
package main

import (
	"os"

	"github.com/tollbar/tollbar/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
