package permit_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/tollbar/tollbar/permit"
)

// refund is the tool's own service. Whoever calls it needs the gate's permit.
func refund(ctx context.Context, db *sql.DB, keys *permit.Keys, token, order string, amount json.Number) error {
	p, err := keys.Verify(token, "issue_refund")
	if err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	err = p.Spend(ctx, tx, permit.Write{
		Table: "refunds", Operation: "insert",
		Columns: map[string]any{"order_id": order, "amount": amount},
	})
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, "INSERT INTO refunds (order_id, amount, permit) VALUES ($1, $2, $3)", order, amount, token)
	if err != nil {
		return err
	}
	return tx.Commit()
}

func Example() {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec("CREATE TABLE refunds (order_id text, amount numeric, permit text); " + permit.Schema); err != nil {
		log.Fatal(err)
	}
	keys, err := permit.ParseKeys([]byte(exampleJWKS))
	if err != nil {
		log.Fatal(err)
	}

	for _, amount := range []json.Number{"10000", "29", "29"} {
		fmt.Println(refund(context.Background(), db, keys, exampleToken, "99281", amount))
	}
	// Output:
	// the permit is refused: amount is 10000, and the permit says 29
	// <nil>
	// the permit is refused: it has been used
}

// A throw-away key, and a permit that lasts until 2100.
const (
	exampleJWKS  = `{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"k_1","x":"SIjDM2O7wkqT9OSLbjeF0TJy4e9Il-3OkLX-UushWHk","agent":"support"}]}`
	exampleToken = "eyJhbGciOiJFZERTQSIsImtpZCI6ImtfMSIsInR5cCI6IkpXVCJ9.eyJpc3MiOiJ0b2xsYmFyIiwianRpIjoicG1fMSIsImV4cCI6NDEwMjQ0NDgwMCwiYWdlbnQiOiJzdXBwb3J0IiwidG9vbCI6Imlzc3VlX3JlZnVuZCIsImFyZ3VtZW50cyI6e30sIndyaXRlIjp7InRhYmxlIjoicmVmdW5kcyIsIm9wZXJhdGlvbiI6Imluc2VydCIsImNvbHVtbnMiOnsib3JkZXJfaWQiOiI5OTI4MSIsImFtb3VudCI6Mjl9fX0.wFOcf1gPp_svAlapxl3aSVzdAdfV1v2R1trcZnqFuEz25Y6B9vuKqic6qXJVrN2J_YAPCAR5MSGe1GopnmGzCA"
)
