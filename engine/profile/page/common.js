// The scripts here are joined into one, which draws the data that page.c lists.
// Names reach the document only as text, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const facts = data.facts;

const records = (rows, keys) => rows.map((row) => Object.fromEntries(keys.map((key, i) => [key, row[i]])));
const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);
const most = (list, of) => list.reduce((best, item) => (of(item) > of(best) ? item : best), list[0]);
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);

const COLOURS = {
  code: "#7b8794", variable: "#2f6fb3", constant: "#8ec1e8", temporary: "#f0a232", gaps: "#d9dee4",
  compute: "#2f6fb3", exchange: "#8ec1e8", link: "#d1603d", host: "#f0a232", remote: "#b0489a", wait: "#f7e1e1",
  skipped: "#d9dee4", bad: "#c0262d", ink: "#52606d", grid: "#e9edf1",
};
// Work has cool colours, and transfers warm ones.
const STAGE_COLOURS = ["#2f6fb3", "#2a9d6f", "#6cc3d5", "#1f3a5f", "#9ccc65", "#7a86d8", "#15707a", "#4d7c2a", "#a9c7f5"];
const CATEGORIES = { code: "Code", variable: "Variables", constant: "Constants", temporary: "Temporaries", gaps: "Gaps" };
const ACTIVITIES = {
  compute: "Compute", exchange: "Exchange and sync", link: "IPU links", host: "Host", remote: "Streaming memory",
  wait: "Waiting (bubble)", skipped: "Not traced",
};

const tiles = records(data.tiles, ["ipu", "tile", "bytes", ...Object.keys(CATEGORIES)]);
const ipus = [...new Set(tiles.map((tile) => tile.ipu))];
const fullest = most(tiles, (tile) => tile.bytes);
const labels = new Map(data.labels);
const labelOf = (op) => labels.get(op) ?? "a minor op";

// Numbers as text

const whole = (x) => Math.round(x).toLocaleString("en-US");
const short = (x) => (Math.abs(x) >= 100 ? whole(x) : String(Number(x.toPrecision(3))));
const percent = (x) => `${(100 * x).toFixed(1)}%`;
const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

function scaled(x, base, units) {
  const power = x ? clamp(Math.floor(Math.log(Math.abs(x)) / Math.log(base) + 1e-9), 0, units.length - 1) : 0;
  return `${short(x / base ** power)} ${units[power]}`.trim();
}

const bytes = (x) => scaled(x, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const large = (x) => scaled(x, 1000, ["", "k", "M", "G", "T", "P", "E"]);
const duration = (cycles) => scaled((cycles / data.clockHz) * 1e9, 1000, ["ns", "µs", "ms", "s"]);

// Elements

function add(parent, tag, text = "", className = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  child.className = className;
  return child;
}

function addCell(row, text, className = "") {
  const cell = add(row, "td", text ?? "", className);
  if (className) cell.title = cell.textContent;
  return cell;
}

function offer(id, choices, chosen, changed) {
  const select = byId(id);
  choices.forEach((choice) => add(select, "option", choice));
  select.selectedIndex = chosen;
  select.hidden = choices.length < 2;
  select.onchange = changed;
  return select;
}

function showLegend(id, entries) {
  byId(id).replaceChildren();
  for (const [colour, name] of entries) {
    const entry = add(byId(id), "span");
    add(entry, "i").style.background = colour;
    entry.append(name);
  }
}
