package tollbar_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/tollbar/tollbar"
)

func Example() {
	gate, err := tollbar.Open("examples/refunds/tollbar.yaml", tollbar.WithState("memory"))
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()
	ctx := context.Background()
	caller := tollbar.Caller{Agent: "support", User: "cust_402", Grants: []string{"refund"}, Session: "chat-1"}

	refund := tollbar.Call{
		Caller: caller, Tool: "issue_refund",
		Arguments: json.RawMessage(`{"order_id":"99281","item":"USB-C Dock","amount":29,"currency":"USD"}`),
	}
	fmt.Println(gate.Check(ctx, refund).Message)

	// The order's record becomes a fact once its result is reported.
	lookup := gate.Check(ctx, tollbar.Call{Caller: caller, Tool: "verify_order", Arguments: json.RawMessage(`{"order_id":"99281"}`)})
	if lookup.Allowed() {
		order := `{"order_id":"99281","customer":"cust_402","total":29,"items":[{"name":"USB-C Dock","price":29,"category":"physical"}]}`
		gate.Report(ctx, lookup, order, nil)
	}
	fmt.Println(gate.Check(ctx, refund).Verdict)
	fmt.Println(gate.Check(ctx, refund).Message)
	// Output:
	// "own-order" could not be checked: call verify_order for 99281 first.
	// allow
	// Refunds for an item cannot add up to more than its price.
}

func ExampleWrap() {
	gate, err := tollbar.Open("examples/bank/tollbar.yaml", tollbar.WithState("memory"))
	if err != nil {
		log.Fatal(err)
	}
	defer gate.Close()

	type order struct {
		Customer string      `json:"customer_id,omitzero"` // the gate sets it
		IBAN     string      `json:"iban"`
		Amount   json.Number `json:"amount"`
	}
	transfer := tollbar.Wrap(gate, "transfer", func(_ context.Context, o order) (string, error) {
		return fmt.Sprintf("%s sent %s EUR", o.Customer, o.Amount), nil
	})

	ctx := tollbar.WithCaller(context.Background(), tollbar.Caller{User: "C-1001", Grants: []string{"transfer"}})
	fmt.Println(transfer(ctx, order{IBAN: "FR76 1111 2222 3333 4444 5555 066", Amount: "650"}))
	_, err = transfer(ctx, order{IBAN: "GB00 TEST 0000 0000 0000 01", Amount: "200"})
	fmt.Println(err)
	// Output:
	// C-1001 sent 650 EUR <nil>
	// Refused (rule_failed): That IBAN is not a registered payee. Payees are added in the app.
}
