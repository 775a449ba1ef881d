// @ts-check
// The parts that the page is made of. Text from the database only ever becomes text nodes.

export const palette = ["#d9694a", "#3f8fc4", "#58a67b", "#9470c4", "#d8a53c", "#8b929c", "#cf6a9b", "#45aeb0"];

/** @typedef {Node | string} Content */

/** @type {(tag: string, className: string, ...children: Content[]) => HTMLElement} */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** @type {(made: HTMLElement, style: Partial<CSSStyleDeclaration>) => HTMLElement} */
function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

/** @type {(n: number) => string} */
export const count = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });

/** @type {(seconds: number) => string} */
export const duration = (seconds) =>
  seconds < 1 ? `${+(seconds * 1000).toPrecision(2)} ms` : seconds < 120 ? `${count(seconds)} s` : seconds < 7200 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;

/** @type {(bytes: number) => string} */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${count(bytes / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @type {(share: number) => HTMLElement} */
export const bar = (share) => element("div", "bar", styled(element("div", ""), { width: `${100 * share}%` }));

/** @type {(entries: [string, string][]) => HTMLElement} */
export const legend = (entries) =>
  element("div", "legend", ...entries.map(([background, name]) => element("span", "", styled(element("i", ""), { background }), name)));

/**
 * A heading that starts with # is that of numbers.
 * @type {(headings: string[], rows: Content[][], otherwise: string) => HTMLElement}
 */
export function table(headings, rows, otherwise) {
  /** @type {(tag: string, cells: Content[]) => HTMLElement} */
  const line = (tag, cells) => element("tr", "", ...cells.map((cell, i) => element(tag, headings[i][0] === "#" ? "number" : "", cell)));
  return rows.length === 0
    ? element("p", "quiet", otherwise)
    : element("table", "", line("th", headings.map((heading) => heading.replace("#", ""))), ...rows.map((row) => line("td", row)));
}

/** @typedef {{weight: number, background: string, title: string}} Tile */

/**
 * The tiles, which are sorted, fill a share of the picture by their weights.
 * @type {(tiles: Tile[], share: number) => HTMLElement}
 */
export function mosaic(tiles, share) {
  const picture = element("div", "mosaic"), aspect = 4;
  /** @type {(some: Tile[]) => number} */
  const weigh = (some) => some.reduce((sum, tile) => sum + tile.weight, 0);
  /** @type {(some: Tile[], x: number, y: number, width: number, height: number) => void} */
  function fill(some, x, y, width, height) {
    if (some.length === 1) {
      const place = { left: `${x}%`, top: `${y}%`, width: `${width}%`, height: `${height}%`, background: some[0].background };
      picture.append(Object.assign(styled(element("div", ""), place), { title: some[0].title }));
      return;
    }
    const total = weigh(some);
    let cut = 1, weight = some[0].weight;
    while (cut < some.length - 1 && weight + some[cut].weight <= total / 2) weight += some[cut++].weight;
    const [first, rest, part] = [some.slice(0, cut), some.slice(cut), weight / total];
    if (width * aspect > height) {
      fill(first, x, y, width * part, height);
      fill(rest, x + width * part, y, width * (1 - part), height);
    } else {
      fill(first, x, y, width, height * part);
      fill(rest, x, y + height * part, width, height * (1 - part));
    }
  }
  if (tiles.length > 0) fill(tiles, 0, 0, 100 * share, 100);
  return picture;
}

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: Content[]) => SVGElement} */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * A line for each name that has had a value.
 * @type {(names: string[], points: {time: number, values: Record<string, number>}[], format: (n: number) => string, logarithmic: boolean) => Content[]}
 */
export function chart(names, points, format, logarithmic) {
  const shown = names.filter((name) => points.some((point) => point.values[name] > 0));
  if (shown.length === 0) return [element("p", "quiet", "No statements yet.")];
  const [width, height, left, last] = [640, 130, 54, points[points.length - 1]];
  const all = points.flatMap((point) => shown.map((name) => point.values[name])).filter((value) => value > 0), most = Math.max(...all);
  const [low, high] = [Math.floor(Math.log10(Math.min(...all))), Math.floor(Math.log10(most)) + 1];
  const step = 10 ** high / 25, top = Math.ceil(most / step) * step;
  const ticks = logarithmic ? Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i)) : [0, top / 2, top];
  const span = Math.max(last.time - points[0].time, 20_000);
  /** @type {(value: number) => number} */
  const y = (value) => 8 + (height - 26) * (1 - (logarithmic ? (Math.log10(value) - low) / (high - low) : value / top));
  /** @type {(name: string) => string} */
  const path = (name) => points.map(({ time, values }, i) => values[name] === undefined ? "" :
    `${points[i - 1]?.values[name] === undefined ? "M" : "L"}${width - ((width - left) * (last.time - time)) / span} ${y(values[name])}`).join("");
  return [
    shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" },
      ...ticks.flatMap((value) => [
        shape("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
        shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
      ]),
      shape("text", { x: left, y: height - 2 }, `${duration(span / 1000)} ago`),
      shape("text", { x: width, y: height - 2, "text-anchor": "end" }, "now"),
      ...shown.map((name) => shape("path", { d: path(name), stroke: palette[names.indexOf(name)] }))),
    legend(shown.map((name) => [palette[names.indexOf(name)], `${name} ${format(last.values[name] ?? 0)}`])),
  ];
}
