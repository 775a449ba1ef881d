// Command pgx is the shop on pgx.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var ctx = context.Background()

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	conn := must(pgx.Connect(ctx, ""))
	if os.Args[1] == "speed" {
		speed(conn)
		return
	}
	migrate(conn)
	migrate(conn)
	load(conn)
	trade(conn)
	report(conn)
}

func migrate(conn *pgx.Conn) {
	must(conn.Exec(ctx, "SELECT pg_advisory_lock(1); CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)"))
	for _, path := range must(filepath.Glob("../sql/*.sql")) {
		check(pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			if must(tx.Exec(ctx, "INSERT INTO migrations VALUES ($1) ON CONFLICT DO NOTHING", path)).RowsAffected() > 0 {
				must(tx.Exec(ctx, string(must(os.ReadFile(path)))))
				fmt.Println("applied", path)
			}
			return nil
		}))
	}
	must(conn.Exec(ctx, "SELECT pg_advisory_unlock(1)"))
	conn.TypeMap().RegisterTypes(must(conn.LoadTypes(ctx, []string{"status", "_status"})))
}

func load(conn *pgx.Conn) {
	var batch pgx.Batch
	for id := 1; id <= 10; id++ {
		batch.Queue("INSERT INTO shops (id, name) VALUES ($1, $2)", id, fmt.Sprint("shop ", id))
		batch.Queue("INSERT INTO orders (shop_id, product_id, quantity, details) VALUES ($1, 1, 1, $2)", id, map[string]int{"gift": id})
	}
	check(conn.SendBatch(ctx, &batch).Close())
	rows := pgx.CopyFromSlice(5000, func(i int) ([]any, error) { return []any{i%10 + 1, i%3 + 1, i % 7, "paid", []string{"bulk"}}, nil })
	fmt.Println(must(conn.CopyFrom(ctx, pgx.Identifier{"orders"}, []string{"shop_id", "product_id", "quantity", "status", "tags"}, rows)))
}

func trade(conn *pgx.Conn) {
	const pay = "UPDATE shops SET balance = balance + $1 WHERE id = $2"
	for _, amount := range []int{60, 60} {
		err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			must(tx.Exec(ctx, pay, amount, 2))
			fmt.Println(pgx.BeginFunc(ctx, tx, func(inner pgx.Tx) error {
				must(inner.Exec(ctx, "DELETE FROM shops"))
				return errors.New("undone")
			}))
			_, err := tx.Exec(ctx, pay, -amount, 1)
			return err
		})
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
			fmt.Println(refusal.Code, refusal.ConstraintName)
		} else {
			check(err)
		}
	}
	check(pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		objects := tx.LargeObjects()
		logo := must(objects.Open(ctx, must(objects.Create(ctx, 0)), pgx.LargeObjectModeWrite))
		fmt.Println(must(logo.Write([]byte("logo"))))
		return nil
	}))
}

func report(conn *pgx.Conn) {
	for _, query := range []string{
		"SELECT name, orders, total::text FROM takings ORDER BY total DESC, name",
		"SELECT id, status, tags, details, ROW(id, status) FROM orders WHERE shop_id = 2 ORDER BY id LIMIT 3",
		"SELECT array_agg(DISTINCT status), count(DISTINCT placed) FROM orders",
		"SELECT id, balance::float8 FROM shops WHERE balance <> 100 ORDER BY id",
	} {
		fmt.Println(must(pgx.CollectRows(must(conn.Query(ctx, query)), pgx.RowToMap)))
	}
}

func speed(conn *pgx.Conn) {
	const read, write = "SELECT balance FROM accounts WHERE id = $1", "UPDATE accounts SET balance = balance + 1 WHERE id = $1"
	key := func() int { return 1 + rand.IntN(1000) }
	batchOf := func(text string, key func() int) {
		var batch pgx.Batch
		for range 100 {
			batch.Queue(text, key())
		}
		check(conn.SendBatch(ctx, &batch).Close())
	}
	workloads := map[string]func(){
		"read":  func() { check(conn.QueryRow(ctx, read, key()).Scan(new(int64))) },
		"write": func() { must(conn.Exec(ctx, write, key())) },
		"transaction": func() {
			check(pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
				id := key()
				must(tx.Exec(ctx, write, id))
				return tx.QueryRow(ctx, read, id).Scan(new(int64))
			}))
		},
		"reads":         func() { batchOf(read, key) },
		"writes":        func() { id := key(); batchOf(write, func() int { return id }) },
		"spread-writes": func() { batchOf(write, key) },
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("done") {
		var name string
		var count int
		must(fmt.Sscan(lines.Text(), &name, &count))
		for range count {
			workloads[name]()
		}
	}
}
