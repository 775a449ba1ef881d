// @ts-check
// Each panel, as a function of all that the coordinator has last said. The rows are those of package status.
import { bar, chart, count, duration, element, legend, mosaic, palette, size, table } from "./draw.js";

/** @typedef {Record<string, any>} Row */
/** @typedef {{pulse: Row, parts: Record<string, Row[]>, errors: Record<string, string>}} State */

/** The seconds for which a file of the log may wait for the archive. */
const tolerableLag = 60;

/** @type {(id: number) => string} */
const nodeName = (id) => (id === 0 ? "home" : `node ${id}`);

/** @type {(state: State) => string[]} */
const largestTables = ({ parts }) => [...new Set((parts.shards ?? []).map((shard) => shard.table_name))].slice(0, palette.length - 1);

/** @type {(state: State, node: Row) => HTMLElement} */
function nodeCard(state, node) {
  const vitals = state.parts.nodes?.find((row) => row.nodeid === node.nodeid), all = state.parts.shards ?? [], tables = largestTables(state);
  const shards = all.filter((shard) => shard.address === `${vitals?.nodename}:${vitals?.nodeport}` && shard.shard_size > 0);
  const tiles = shards.map((shard) => ({
    weight: shard.shard_size, title: `${shard.table_name}, shard ${shard.shardid}: ${size(shard.shard_size)}`,
    background: palette.at(tables.indexOf(shard.table_name)) ?? "",
  }));
  const bytes = shards[0]?.node_size ?? 0, facts = [];
  if (vitals) facts.push(`${count(vitals.shards)} shards`);
  if (vitals?.reachable) {
    facts.push(size(bytes), `${vitals.connections} of ${vitals.max_connections} connections`);
    if (vitals.standbys > 0) facts.push(`standbys: ${vitals.standbys}`);
  }
  if (node.waiting > 0) facts.push(`${node.waiting} wait for a connection`);
  return element("div", node.problem ? "node down" : "node",
    element("p", "", element("b", "", nodeName(node.nodeid)), element("span", "quiet", node.problem ? node.address : `${node.address} · ${duration(node.latency)}`), element("span", node.problem ? "bad" : "good", node.problem ? "Down" : "Up")),
    node.problem ? element("p", "bad", node.problem) : mosaic(tiles, bytes / Math.max(...all.map((shard) => shard.node_size ?? 0))),
    element("p", "quiet", facts.join(" · ")));
}

/**
 * The worst trouble, with its class.
 * @type {(state: State) => [string, string]}
 */
export function verdict({ pulse, parts }) {
  /** @type {Row[]} */
  const down = pulse.nodes.filter((/** @type {Row} */ node) => node.problem);
  const failing = parts.nodes?.find((node) => node.archive_lag_seconds > tolerableLag), wait = parts.lock_waits?.[0];
  if (down.length > 0) return ["bad", `Down: ${down.map((node) => nodeName(node.nodeid)).join(", ")}`];
  if (failing) return ["bad", `The archive is behind on ${nodeName(failing.nodeid)}`];
  if (wait?.seconds >= 1) return ["warn", `A lock wait of ${duration(wait.seconds)}`];
  return ["good", "All nodes are up"];
}

/** @type {(state: State, field: string) => {time: number, values: Record<string, number>}[]} */
const series = ({ pulse }, field) => pulse.history.map((/** @type {Row} */ sample) => ({ time: sample.time, values: sample[field] }));

/** @type {(text: string, note: string) => HTMLElement} */
const statement = (text, note) => element("div", "", Object.assign(element("code", "", text), { title: text }), element("small", "", note));

/**
 * By the id of its element. One that has the name of a part shows that part's error in its place.
 * @type {Record<string, (state: State, rows: Row[]) => (Node | string)[]>}
 */
export const panels = {
  who: ({ pulse }) => [`${pulse.role} in ${pulse.database}`],
  sessions: (_, rows) => [`Sessions: ${rows.map((row) => `${row.count} ${row.state}`).join(", ")}`],
  nodes: (state) => state.pulse.nodes.map((/** @type {Row} */ node) => nodeCard(state, node)),
  shards: (state) => [legend(largestTables(state).map((name, i) => [palette[i], name]))],
  throughput: (state) => chart(["routed", "scatter", "local", "staged", "gather", "utility"], series(state, "rates"), count, false),
  latency: (state) => chart(["99%", "median"], series(state, "latency"), duration, true),
  lock_waits: (_, rows) => [table(["#For", "On", "Waiting", "Held by"], rows.map((wait) => [
    element("b", "warn", duration(Math.max(wait.seconds, 0))), nodeName(wait.nodeid), statement(wait.blocked_statement ?? "", `pid ${wait.waiting_gpid}`),
    statement(wait.blocking_statement ?? "a prepared transaction", `pid ${wait.blocking_gpid}${wait.blocking_state ? `, ${wait.blocking_state}` : ""}`),
  ]), "Nothing waits for a lock.")],
  statements: (_, rows) => [table(["Statement", "Tier", "#Calls", "#Mean", "#Total"], rows.map((row) => [
    statement(row.query, row.hint ?? ""), row.tier, count(row.calls), duration(row.mean_exec_time / 1000), duration(row.total_exec_time / 1000),
  ]), "Every statement has kept to one node.")],
  tenants: (_, rows) => [table(["Tenant", "On", "", "#Statements", "#Reads", "#Time"], rows.map((row) => [
    element("b", "", row.tenant || `group ${row.colocation_id}`), nodeName(row.nodeid), bar(row.statements / rows[0].statements),
    count(row.statements), `${count((100 * row.reads) / row.statements)}%`, duration(row.seconds),
  ]), "No statement has named a tenant.")],
  jobs: (_, rows) => [table(["Job", "State", "", "#Moved", "#Left"], rows.map((job) => [
    element("div", "", job.description, element("p", "bad", job.message ?? "")), job.state, bar(job.progress ?? 0),
    size(job.bytes_moved ?? 0), job.seconds_left === null ? "" : duration(job.seconds_left),
  ]), "No shard has been moved.")],
  backups: ({ parts }) => [table(["Node", "Archive of its log", "Base backup"],
    (parts.nodes ?? []).filter((node) => node.archive_lag !== null || node.backup_progress !== null).map((node) => [
      nodeName(node.nodeid),
      node.archive_lag_seconds < 2 ? "up to date" : element("b", node.archive_lag_seconds > tolerableLag ? "bad" : "warn", `${duration(node.archive_lag_seconds)} behind`),
      node.backup_progress === null ? "none is running" : bar(node.backup_progress),
    ]), "No archive is in use, or this role may not see it.")],
};
