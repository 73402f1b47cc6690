//go:build unix

package parity

import (
	"bufio"
	"encoding/json"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// typeScript sends each call through the TypeScript client, as the text that the model wrote.
func typeScript(s *site) func(conversation) (func(call) effect, func()) {
	client := filepath.Join(testkit.Root(), "clients", "typescript")
	if _, err := os.Stat(filepath.Join(client, "node_modules")); err != nil {
		testkit.Missing(s, "the TypeScript client's packages, which `make tools` installs")
	}
	cmd := exec.CommandContext(s.Context(), testkit.Node22(s), filepath.Join(client, "test", "parity-agent.ts"))
	cmd.Env, cmd.Stderr = s.env, s.Output()
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	testkit.Check(s, cmd.Start())
	agent := &stream{s, cmd, in, bufio.NewReader(out)}
	s.Cleanup(agent.end)

	return func(in conversation) (func(call) effect, func()) {
		caller := map[string]any{"agent": "support", "user": in.user, "grants": []string{in.grant}, "session": in.session}
		return func(c call) effect {
			request, err := json.Marshal(map[string]any{
				"caller": caller, "tool": c.tool, "arguments": c.arguments, "result": result([]byte(c.arguments)),
			})
			testkit.Check(s, err)
			answer := agent.ask(string(request))
			seen, decided := decode[struct{ Ran, Told string }](s, answer), decode[verdict](s, answer)
			return effect{ran: seen.Ran, told: seen.Told, verdict: &decided}
		}, func() {}
	}
}

// ranAlike reports whether a front's tool got the same arguments as the reference's. A TypeScript tool gets values and
// not text, so there only the spelling of a number or a string may differ.
func ranAlike(front, got, want string) bool {
	return got == want || front == "typescript" && reflect.DeepEqual(exactValue(got), exactValue(want))
}

// fraction is a number in its lowest terms.
type fraction string

// exactValue decodes JSON, with a fraction for each number. Other text stands for itself.
func exactValue(text string) any {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return text
	}
	return withFractions(value)
}

func withFractions(value any) any {
	switch value := value.(type) {
	case json.Number:
		number, _ := new(big.Rat).SetString(value.String())
		return fraction(number.String())
	case []any:
		for i, item := range value {
			value[i] = withFractions(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = withFractions(item)
		}
	}
	return value
}
