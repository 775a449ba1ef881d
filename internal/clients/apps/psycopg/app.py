"""The shop on psycopg 3."""

import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

import psycopg
from psycopg.types.enum import EnumInfo, register_enum
from psycopg.types.json import Jsonb
from workloads import key, serve

Connection = psycopg.Connection[Any]


def migrate(conn: Connection) -> None:
    conn.execute("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)")
    for path in sorted(Path("../sql").glob("*.sql")):
        with conn.transaction():
            conn.execute("LOCK migrations")
            if conn.execute("INSERT INTO migrations VALUES (%s) ON CONFLICT DO NOTHING", [path.name]).rowcount:
                conn.execute(path.read_bytes())
                print("applied", path.name)


def load(conn: Connection) -> None:
    cursor = conn.cursor()
    cursor.executemany("INSERT INTO shops (id, name) VALUES (%s, %s)", [(i, f"shop {i}") for i in range(1, 11)])
    cursor.executemany(
        "INSERT INTO orders (shop_id, product_id, quantity, details) VALUES (%s, 1, 1, %s) RETURNING id",
        [(i, Jsonb({"gift": i})) for i in range(1, 11)],
        returning=True,
    )
    print(cursor.fetchone(), cursor.nextset(), cursor.fetchone())
    with cursor.copy("COPY orders (shop_id, product_id, quantity, status, tags) FROM STDIN") as copy:
        for i in range(5000):
            copy.write_row((i % 10 + 1, i % 3 + 1, i % 7, "paid", ["bulk"]))
    print(cursor.rowcount)


def trade(conn: Connection) -> None:
    pay = "UPDATE shops SET balance = balance + %s WHERE id = %s"
    for amount in [Decimal("60.50")] * 2:
        try:
            with conn.pipeline(), conn.transaction():
                conn.execute(pay, [amount, 2])
                with conn.transaction(force_rollback=True):
                    conn.execute("DELETE FROM shops")
                conn.execute(pay, [-amount, 1])
        except psycopg.errors.CheckViolation as error:
            print(error.sqlstate, error.diag.constraint_name)
    conn.add_notify_handler(lambda note: print(note.channel, note.payload))
    conn.execute("LISTEN shipped")
    with conn.transaction(), conn.cursor("due") as due:
        due.execute("SELECT id FROM orders WHERE status = %s ORDER BY id FOR UPDATE", ["new"])
        for _ in range(3):
            conn.execute("NOTIFY shipped, 'one more'")
            print(due.fetchone(), conn.execute("UPDATE orders SET status = 'shipped' WHERE CURRENT OF due").rowcount)


def report(conn: Connection) -> None:
    status = EnumInfo.fetch(conn, "status")
    assert status
    register_enum(status, conn)
    print(conn.execute("SELECT * FROM takings ORDER BY total DESC, name").fetchall())
    for shop in range(1, 11):  # it prepares after the fifth
        query = "SELECT id, ARRAY[status], tags, details FROM orders WHERE shop_id = %s ORDER BY id LIMIT 2"
        print(conn.execute(query, [shop], binary=True).fetchall())
    print(sum(row[0] for row in conn.cursor().stream("SELECT quantity FROM orders")))
    with conn.cursor().copy("COPY (SELECT id, balance FROM shops ORDER BY id) TO STDOUT") as copy:
        print(list(copy.rows()))


def speed(conn: Connection) -> None:
    read, write = "SELECT balance FROM accounts WHERE id = %s", "UPDATE accounts SET balance = balance + 1 WHERE id = %s"

    def transaction() -> None:
        account = key()
        with conn.transaction():
            conn.execute(write, [account])
            conn.execute(read, [account]).fetchone()

    serve({
        "read": lambda: conn.execute(read, [key()]).fetchone(),
        "write": lambda: conn.execute(write, [key()]),
        "transaction": transaction,
        "reads": lambda: conn.cursor().executemany(read, [[key()] for _ in range(100)], returning=True),
        "writes": lambda: conn.cursor().executemany(write, [[key()]] * 100),
        "spread-writes": lambda: conn.cursor().executemany(write, [[key()] for _ in range(100)]),
    })


with psycopg.connect(autocommit=True) as connection:
    for step in [speed] if sys.argv[1] == "speed" else [migrate, migrate, load, trade, report]:
        step(connection)
