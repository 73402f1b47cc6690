package demo

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"errors"

	"github.com/tollbar/tollbar/internal/state/sqlitefile"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/permit"
)

//go:embed shop.sql
var shopSQL string

// shop is the tools, on a real database. They check nothing themselves, but for a permit if they have keys.
type shop struct {
	*sql.DB
	keys *permit.Keys
}

func openShop(ctx context.Context, path string) (*shop, error) {
	db, err := sqlitefile.Open(path, "")
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, shopSQL+permit.Schema); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &shop{DB: db}, nil
}

func (s *shop) run(
	ctx context.Context, tool string, arguments json.RawMessage, token string,
) (result json.RawMessage, err error) {
	var args map[string]any
	if err := strictjson.Unmarshal(arguments, &args); err != nil {
		return nil, err
	}
	if tool == "issue_refund" {
		return json.RawMessage(`{"status":"paid"}`), s.refund(ctx, args, token)
	}
	var order string
	err = s.QueryRowContext(ctx, `
		SELECT json_object('order_id', id, 'customer', customer, 'items', json_group_array(json_object('name', name, 'price', price, 'category', category)))
		FROM orders JOIN items ON order_id = id WHERE id = ?`, args["order_id"]).Scan(&order)
	return json.RawMessage(order), err
}

func (s *shop) refund(ctx context.Context, args map[string]any, token string) error {
	tx, err := s.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after the commit
	row := map[string]any{"order_id": args["order_id"], "item": args["item"], "amount": args["amount"]}
	if s.keys != nil {
		p, err := s.keys.Verify(token, "issue_refund")
		if err == nil {
			err = p.Spend(ctx, tx, permit.Write{Table: "refunds", Operation: "insert", Columns: row})
		}
		if err != nil {
			return err
		}
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO refunds (order_id, item, amount, permit) VALUES (?, ?, ?, ?)`,
		row["order_id"], row["item"], row["amount"], token)
	if err != nil {
		return err
	}
	return tx.Commit()
}

// paid is the refunds that a shop has made.
type paid struct{ rows, amount int }

func (s *shop) paid(ctx context.Context) (p paid, err error) {
	err = s.QueryRowContext(ctx, `SELECT count(*), CAST(total(amount) AS INTEGER) FROM refunds`).Scan(&p.rows,
		&p.amount)
	return p, err
}
