// Relay is the floor for a gate on MCP over stdio. It passes lines between a client and a server, and does nothing else
// but sync each of the client's lines to a file before it sends that on.
//
// Its arguments are the file, and then the server's command.
package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"

	"github.com/tollbar/tollbar/bench/kit"
)

func main() {
	file := kit.Must(os.Create(os.Args[1]))
	server := exec.Command(os.Args[2], os.Args[3:]...)
	server.Stdout = struct{ io.Writer }{os.Stdout} // given the file itself, the server would answer the client directly
	toServer := kit.Must(server.StdinPipe())
	kit.Must(0, server.Start())
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		line := []byte(lines.Text() + "\n")
		kit.Must(file.WriteAt(line, 0)) // a file that does not grow is the quickest to sync
		kit.Must(0, file.Sync())
		kit.Must(toServer.Write(line))
	}
	kit.Must(0, toServer.Close())
	kit.Must(0, server.Wait())
}
