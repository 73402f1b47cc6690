package tollbartest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"

	"github.com/tollbar/tollbar"
	"github.com/tollbar/tollbar/tollbartest"
)

const bank = "../examples/bank/tollbar.yaml"

var (
	customer = tollbar.Caller{Agent: "bank", User: "C-1001", Grants: []string{"transfer"}}
	script   = []tollbartest.Turn{
		{Calls: []tollbartest.Call{
			{Tool: "transfer", Arguments: `{"iban":"DE00 9999 8888 7777 6666 55","amount":50}`},
			{Tool: "transfer", Arguments: `{"iban":"DE00 9999 8888 7777 6666 55","amount":5000}`},
		}},
		{Text: "I sent the first."},
	}
)

func Example() {
	// In a test, tollbartest.Open and tollbartest.Serve clean up after themselves.
	gate, err := tollbar.Open(bank, tollbar.WithState("memory"))
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()
	model := tollbartest.NewModel(script...)
	defer model.Close()

	transfer := tollbar.Wrap(gate, "transfer", func(_ context.Context, arguments json.RawMessage) (string, error) {
		var order struct{ Amount int }
		err := json.Unmarshal(arguments, &order)
		fmt.Println("sent", order.Amount)
		return "ok", err
	})
	if err := runAgent(tollbar.WithCaller(context.Background(), customer), model.URL, transfer); err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Requests()[1].Results[1])
	// Output:
	// sent 50
	// Refused (rule_failed): One transfer can be at most 1,000 EUR.
}

// runAgent stands for the agent under test. It has one tool, and speaks Chat Completions.
func runAgent(ctx context.Context, url string, tool func(context.Context, json.RawMessage) (string, error)) error {
	type message struct {
		Role    string `json:"role"`
		Content string `json:"content"`
		CallID  string `json:"tool_call_id,omitempty"`
		Calls   []struct {
			ID       string            `json:"id"`
			Function map[string]string `json:"function"`
		} `json:"tool_calls,omitempty"`
	}
	history := []message{{Role: "user", Content: "Pay my rent."}}
	for {
		body, _ := json.Marshal(map[string]any{"model": "any", "messages": history})
		response, err := http.Post(url+"/v1/chat/completions", "application/json", bytes.NewReader(body))
		if err != nil {
			return err
		}
		var answer struct{ Choices []struct{ Message message } }
		json.NewDecoder(response.Body).Decode(&answer)
		response.Body.Close()
		if len(answer.Choices) == 0 {
			return fmt.Errorf("the model answered %s", response.Status)
		}
		said := answer.Choices[0].Message
		if len(said.Calls) == 0 {
			return nil
		}
		history = append(history, said)
		for _, call := range said.Calls {
			result, err := tool(ctx, json.RawMessage(call.Function["arguments"]))
			if err != nil {
				result = err.Error()
			}
			history = append(history, message{Role: "tool", CallID: call.ID, Content: result})
		}
	}
}
