"""The shop on asyncpg."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

import asyncpg
from workloads import key, requested


async def migrate(conn: asyncpg.Connection) -> None:
    await conn.execute("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)")
    for path in sorted(Path("../sql").glob("*.sql")):
        async with conn.transaction():
            if await conn.fetchval("INSERT INTO migrations VALUES ($1) ON CONFLICT DO NOTHING RETURNING true", path.name):
                await conn.execute(path.read_text())
                print("applied", path.name)


async def load(conn: asyncpg.Connection) -> None:
    await conn.executemany("INSERT INTO shops (id, name) VALUES ($1, $2)", [(i, f"shop {i}") for i in range(1, 11)])
    await conn.executemany(
        "INSERT INTO orders (shop_id, product_id, quantity, details) VALUES ($1, 1, 1, $2)",
        [(i % 10 + 1, f'{{"gift": {i}}}') for i in range(2000)],
    )
    records = [(i % 10 + 1, i % 3 + 1, i % 7, "paid", ["bulk"]) for i in range(5000)]
    print(await conn.copy_records_to_table("orders", records=records, columns=["shop_id", "product_id", "quantity", "status", "tags"]))


async def transfer(pool: asyncpg.Pool, payer: int) -> str:
    """Pays shop 10, which every transfer locks last."""
    try:
        async with pool.acquire() as conn, conn.transaction():
            await conn.execute("UPDATE shops SET balance = balance - 60 WHERE id = $1", payer)
            await conn.execute("UPDATE shops SET balance = balance + 60 WHERE id = 10")
    except asyncpg.CheckViolationError as error:
        return str(error.constraint_name)
    return "paid"


async def report(conn: asyncpg.Connection) -> None:
    print(await conn.fetch("SELECT * FROM takings ORDER BY total DESC, name"))
    print(await conn.fetch("SELECT s FROM shops s ORDER BY id"))
    orders = await conn.prepare("SELECT id, (status, tags), details FROM orders WHERE shop_id = $1 AND status = ANY ($2) ORDER BY id LIMIT 2")
    for shop in range(1, 5):
        print(await orders.fetch(shop, ["new", "paid"]))
    async with conn.transaction(isolation="repeatable_read", readonly=True):
        print(sum([row["quantity"] async for row in conn.cursor("SELECT quantity FROM orders", prefetch=700)]))
    try:
        await conn.execute("SELECT pg_sleep(60) FROM shops", timeout=0.2)
    except asyncio.TimeoutError:
        print("cancelled", await conn.fetchval("SELECT count(*) FROM shops"))
    for _ in range(2):  # the driver notices that its cached statement is stale
        print(await conn.fetchrow("SELECT * FROM shops WHERE id = $1", 1))
        await conn.execute("ALTER TABLE shops ADD IF NOT EXISTS city text")


async def run() -> None:
    async with asyncpg.create_pool(min_size=2, max_size=4) as pool:
        for step in migrate, migrate, load:
            async with pool.acquire() as conn:
                await step(conn)
        print(sorted(await asyncio.gather(*(transfer(pool, i % 6 + 1) for i in range(9)))))
        async with pool.acquire() as conn:
            await report(conn)


async def speed() -> None:
    read, write = "SELECT balance FROM accounts WHERE id = $1", "UPDATE accounts SET balance = balance + 1 WHERE id = $1"
    conn = await asyncpg.connect()

    async def transaction() -> None:
        account = key()
        async with conn.transaction():
            await conn.execute(write, account)
            await conn.fetchval(read, account)

    workloads: dict[str, Callable[[], Awaitable[object]]] = {
        "read": lambda: conn.fetchval(read, key()),
        "write": lambda: conn.execute(write, key()),
        "transaction": transaction,
        "writes": lambda: conn.executemany(write, [[key()]] * 100),
        "spread-writes": lambda: conn.executemany(write, [[key()] for _ in range(100)]),
    }
    for name in requested():
        await workloads[name]()


asyncio.run(speed() if sys.argv[1] == "speed" else run())
