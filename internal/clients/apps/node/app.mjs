// The shop on node-postgres.
import { readdirSync, readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import pg from 'pg'
import copy from 'pg-copy-streams'
import Cursor from 'pg-cursor'

const pool = new pg.Pool({ max: 4 })
const range = (length) => Array.from({ length }, (_, i) => i)
const show = ({ rows }) => console.log(JSON.stringify(rows))

async function transaction(work) {
  const client = await pool.connect()
  try {
    await client.query('BEGIN')
    await work(client)
    await client.query('COMMIT')
  } catch (error) {
    await client.query('ROLLBACK')
    throw error
  } finally {
    client.release()
  }
}

async function migrate() {
  await pool.query('CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)')
  for (const name of readdirSync('../sql').sort()) {
    await transaction(async (client) => {
      await client.query('SELECT pg_advisory_xact_lock($1)', [1])
      if ((await client.query('INSERT INTO migrations VALUES ($1) ON CONFLICT DO NOTHING', [name])).rowCount) {
        await client.query(readFileSync(`../sql/${name}`, 'utf8'))
        console.log('applied', name)
      }
    })
  }
}

async function load(client) {
  const ids = range(10).map((i) => i + 1)
  await client.query('INSERT INTO shops (id, name) SELECT * FROM unnest($1::int[], $2::text[])', [ids, ids.map((id) => `shop ${id}`)])
  const rows = ids.map((_, i) => `($${2 * i + 1}, 1, 1, $${2 * i + 2})`)
  const values = ids.flatMap((id) => [id, { gift: id }])
  show(await client.query(`INSERT INTO orders (shop_id, product_id, quantity, details) VALUES ${rows} RETURNING id, details`, values))
  const lines = range(5000).map((i) => `${(i % 10) + 1},${(i % 3) + 1},${i % 7}\n`)
  await pipeline(Readable.from(lines), client.query(copy.from('COPY orders (shop_id, product_id, quantity) FROM STDIN (FORMAT csv)')))
}

// Pays shop 10, which every transfer locks last.
function transfer(payer) {
  const pay = { name: 'pay', text: 'UPDATE shops SET balance = balance + $1 WHERE id = $2' }
  return transaction(async (client) => {
    await client.query(pay, [-60, payer])
    await client.query(pay, [60, 10])
  }).then(() => 'paid', (error) => error.constraint)
}

async function report(client) {
  show(await client.query('SELECT * FROM takings ORDER BY total DESC, name'))
  show(await client.query('SELECT id, balance FROM shops WHERE id = ANY ($1) ORDER BY id', [[1, 2, 10]]))
  const cursor = client.query(new Cursor('SELECT quantity FROM orders WHERE placed <= $1', [new Date()]))
  let sum = 0
  for (let rows; (rows = await cursor.read(700)).length; ) sum += rows.reduce((total, row) => total + row.quantity, 0)
  console.log(sum)
}

async function speed() {
  const [read, write] = ['SELECT balance FROM accounts WHERE id = $1', 'UPDATE accounts SET balance = balance + 1 WHERE id = $1']
  const workloads = {
    read: (id) => pool.query(read, [id]),
    write: (id) => pool.query(write, [id]),
    transaction: (id) => transaction((client) => client.query(write, [id]).then(() => client.query(read, [id]))),
  }
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, count] = line.split(' ')
    for (let i = 0; i < count; i++) await workloads[name](1 + Math.floor(Math.random() * 1000))
    console.log('done')
  }
}

if (process.argv[2] === 'speed') {
  await speed()
} else {
  await migrate()
  await migrate()
  await transaction(load)
  console.log((await Promise.all(range(9).map((i) => transfer((i % 6) + 1)))).sort().join())
  await transaction(report)
}
await pool.end()
