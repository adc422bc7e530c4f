// Draws the data that page.c lists. Names reach the document only as text, never as markup.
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

// Charts

class Chart {
  // `describe` gives the lines of the tip for a point, whose x and y go from 0 to 1 over the plot.
  constructor(id, draw, describe) {
    Object.assign(this, { canvas: byId(id), left: 62, top: 8, draw: () => draw(this) });
    this.pen = this.canvas.getContext("2d");
    const tip = byId("tip");
    this.canvas.addEventListener("pointerleave", () => (tip.hidden = true));
    this.canvas.addEventListener("pointermove", (event) => {
      const [x, y] = [this.across(event), (event.offsetY - this.top) / this.height];
      const lines = x >= 0 && x < 1 && y >= 0 && y < 1 ? describe(x, y) : null;
      tip.hidden = !lines;
      tip.textContent = (lines ?? []).filter(Boolean).join("\n");
      tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
      tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight)}px`;
    });
    addEventListener("resize", this.draw);
  }

  across(event) {
    return (event.offsetX - this.left) / this.width;
  }

  clear(height) {
    const outer = this.top + height + 20;
    this.canvas.style.height = `${outer}px`;
    this.canvas.width = this.canvas.clientWidth * devicePixelRatio;
    this.canvas.height = outer * devicePixelRatio;
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = "11px system-ui, sans-serif";
    this.pen.textBaseline = "middle";
    Object.assign(this, { height, width: Math.max(1, this.canvas.clientWidth - this.left - 8) });
  }

  box(colour, x, y, width, height) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(this.left + x, this.top + y, width, height);
  }

  write(text, x, y, align, colour = COLOURS.ink) {
    Object.assign(this.pen, { fillStyle: colour, textAlign: align });
    this.pen.fillText(text, this.left + x, this.top + y);
  }

  // Returns the pixels for each byte.
  byteAxis(limit) {
    const step = 2 ** Math.max(0, Math.ceil(Math.log2(limit / 6)));
    for (let at = 0; at <= limit; at += step) {
      this.box(COLOURS.grid, 0, Math.round(this.height * (1 - at / limit)), this.width, 1);
      this.write(bytes(at), -6, this.height * (1 - at / limit), "right");
    }
    return this.height / limit;
  }

  // Of the items under a column of pixels, the one that stands for them all.
  pick(items, x, size) {
    const first = Math.floor((x * items.length) / this.width);
    return most(items.slice(first, Math.max(first + 1, Math.floor(((x + 1) * items.length) / this.width))), size);
  }

  stack(x, scale, parts) {
    let y = this.height;
    for (const [colour, size] of parts) this.box(colour, x, (y -= size * scale), 1, size * scale);
  }
}

function showSummary() {
  const about = [
    `Target ${facts.target}, ${counted(facts.tiles, "tile")} at ${short(data.clockHz / 1e9)} GHz.`,
    "These figures are modelled, not measured on hardware.",
    data.isEstimated && "No run had finished, so the cycles are an estimate of one.",
    facts.cycles_are_bound && "Branches depend on data, so the cycles are an upper bound.",
    facts.not_modelled.length && `They leave out these settings: ${facts.not_modelled.join(", ")}.`,
  ];
  byId("about").textContent = about.filter(Boolean).join(" ");
  const [batches, unit] = facts.iterations > 1 ? [facts.iterations * facts.replicas, "batches"] : [1, "runs"];
  const ideal = sum(groupsOf(data.byKind), (group) => group.ideal);
  const shape = [counted(facts.replicas, "replica"), facts.pipeline_stages > 1 && `${facts.pipeline_stages} stages`];
  const cards = [
    [counted(facts.ipus, "IPU"), shape.filter(Boolean).join(", ")],
    [duration(data.cycles), `simulated: ${counted(data.cycles, "cycle")}`],
    [data.cycles ? short((batches * data.clockHz) / data.cycles) : "0", `${unit} per second`],
    [percent(ideal / (data.cycles * ipus.length) || 0), "of the peak rate of products"],
    [facts.fits ? "Fits" : "Does not fit", `fullest tile: ${bytes(fullest.bytes)} of ${bytes(facts.tile_bytes)}`, !facts.fits],
  ];
  for (const [figure, meaning, isBad] of cards) {
    const card = add(byId("cards"), "div");
    add(card, "b", figure, isBad ? "bad" : "");
    add(card, "span", meaning, "note");
  }
}

function showMemory() {
  let shown = tiles;
  const tileAt = (x) => chart.pick(shown, x, (tile) => tile.bytes);
  const draw = () => {
    const ipu = choice.selectedIndex - 1;
    shown = ipu < 0 ? tiles : tiles.filter((tile) => tile.ipu === ipu);
    const capacity = byId("memory-capacity").checked ? facts.tile_bytes : 0;
    chart.clear(230);
    const scale = chart.byteAxis(1.08 * Math.max(capacity, most(shown, (tile) => tile.bytes).bytes, 1));
    for (let x = 0; x < chart.width; x++) {
      const tile = tileAt(x);
      chart.stack(x, scale, Object.keys(CATEGORIES).map((key) => [COLOURS[key], tile[key]]));
    }
    const parts = ipu < 0 ? ipus : [ipu];
    const width = chart.width / parts.length;
    parts.forEach((number, i) => {
      if (i % Math.ceil(50 / width)) return;
      if (i) chart.box("white", Math.round(i * width), 0, 1, chart.height);
      chart.write(`IPU ${number}`, (i + 0.5) * width, chart.height + 12, "center");
    });
    if (!capacity) return;
    const y = Math.round(chart.height - capacity * scale);
    chart.box(COLOURS.bad, 0, y, chart.width, 1);
    chart.write(`Capacity ${bytes(capacity)}`, chart.width, y - 8, "right", COLOURS.bad);
  };
  const chart = new Chart("memory-chart", draw, (x) => {
    const tile = tileAt(Math.floor(x * chart.width));
    const parts = Object.entries(CATEGORIES).map(([key, name]) => `${name}: ${bytes(tile[key])}`);
    return [`IPU ${tile.ipu}, tile ${tile.tile}: ${whole(tile.bytes)} bytes`, ...parts];
  });
  const choice = offer("memory-ipu", ["All IPUs", ...ipus.map((ipu) => `IPU ${ipu}`)], 0, draw);
  choice.hidden = ipus.length < 2;
  byId("memory-capacity").onchange = draw;
  showLegend("memory-legend", Object.entries(CATEGORIES).map(([key, name]) => [COLOURS[key], name]));
  draw();
}

function showLiveness() {
  const points = records(data.liveness, ["ipu", "tile", "position", "op", "bytes"]);
  const tensors = records(data.peaks, ["ipu", "tile", "name", "category", "bytes", "op"]);
  const nameOf = (item) => (item.tile === null ? `IPU ${item.ipu}, all tiles` : `IPU ${item.ipu}, fullest tile (${item.tile})`);
  const names = [...new Set(points.map(nameOf))];
  let shown = [];
  const pointAt = (x) => chart.pick(shown, x, (point) => point.bytes);
  const draw = () => {
    shown = points.filter((point) => nameOf(point) === names[choice.selectedIndex]);
    const live = tensors.filter((tensor) => nameOf(tensor) === names[choice.selectedIndex]);
    const peak = most(shown, (point) => point.bytes);
    const lasting = ["variable", "constant"].map((key) => [COLOURS[key], sum(live, (t) => (t.category === key ? t.bytes : 0))]);
    const lastingBytes = sum(lasting, (part) => part[1]);
    chart.clear(125);
    const scale = chart.byteAxis(1.08 * Math.max(peak.bytes, 1));
    for (let x = 0; x < chart.width; x++) chart.stack(x, scale, [...lasting, [COLOURS.temporary, pointAt(x).bytes - lastingBytes]]);
    chart.box(COLOURS.bad, Math.floor(((shown.indexOf(peak) + 0.5) * chart.width) / shown.length), 0, 1, chart.height);
    chart.write(`${counted(shown.at(-1).position, "step")} in program order, each loop once`, chart.width / 2, chart.height + 12, "center");
    byId("peak-note").textContent = `At the peak, ${bytes(peak.bytes)} of tensors are alive, in ${labelOf(peak.op)}:`;
    byId("peak").replaceChildren();
    for (const tensor of live) {
      const row = add(byId("peak"), "tr");
      addCell(row, bytes(tensor.bytes));
      addCell(row, tensor.category, "text");
      const name = addCell(row, tensor.name.replace(/ \([^()]*\/([^/()]+:\d+)\)$/, " ($1)"), "text");
      Object.assign(name.style, { width: "100%", maxWidth: 0 });
      name.title = `${tensor.name}\n${labels.get(tensor.op) ?? ""}`;
    }
  };
  byId("liveness").hidden = !points.length;
  if (!points.length) return;
  const chart = new Chart("liveness-chart", draw, (x) => {
    const point = pointAt(Math.floor(x * chart.width));
    return [`Step ${whole(point.position)}: ${bytes(point.bytes)} live`, labelOf(point.op)];
  });
  const choice = offer("liveness-curve", names, Math.max(0, names.indexOf(nameOf(fullest))), draw);
  draw();
}

// A long loop's middle is not traced. It gets a narrow gap, or it would leave no room for the rest.
function timeScale(events, end) {
  const firstSkipper = events.find((event) => event.activity === "skipped");
  const gaps = events.filter((e) => e.activity === "skipped" && e.ipu === firstSkipper.ipu && e.onIoTiles === firstSkipper.onIoTiles);
  const traced = end - sum(gaps, (gap) => gap.cycles);
  const knots = [[0, 0]];
  const extend = (cycle, length) => knots.push([cycle, knots.at(-1)[1] + length]);
  for (const gap of gaps) {
    extend(gap.start, gap.start - knots.at(-1)[0]);
    extend(gap.start + gap.cycles, Math.min(gap.cycles, Math.max(1, (0.06 * traced) / gaps.length)));
  }
  extend(end, end - knots.at(-1)[0]);
  const along = (from, to) => (x) => {
    let [low, high] = [0, knots.length - 1];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (knots[middle][from] <= x) low = middle;
      else high = middle;
    }
    const [a, b] = [knots[low], knots[high]];
    return a[to] + ((x - a[from]) * (b[to] - a[to])) / (b[from] - a[from] || 1);
  };
  return { place: along(0, 1), cycle: along(1, 0), length: knots.at(-1)[1], hasGaps: gaps.length > 0 };
}

function showTimeline() {
  const events = records(data.timeline, ["ipu", "onIoTiles", "activity", "start", "cycles", "compute", "op", "stage", "isMerged"]);
  byId("timeline").hidden = !events.length;
  if (!events.length) return;
  const last = most(events, (event) => event.start + event.cycles);
  const end = last.start + last.cycles;
  const scale = timeScale(events, end);
  const lanes = [];
  for (const event of events) {
    const name = event.onIoTiles ? `${event.ipu} I/O` : `IPU ${event.ipu}`;
    if (lanes.at(-1)?.name !== name) lanes.push({ name, events: [] });
    lanes.at(-1).events.push(Object.assign(event, { from: scale.place(event.start), to: scale.place(event.start + event.cycles) }));
  }
  const stages = [...new Set(events.map((event) => event.stage))].filter((stage) => stage !== null).sort((a, b) => a - b);
  const stageColour = (stage) => (stage === null ? COLOURS.code : STAGE_COLOURS[stage % STAGE_COLOURS.length]);
  const laneHeight = clamp(Math.floor(400 / lanes.length), 4, 30);
  let [from, to] = [0, scale.length];

  // Each column of pixels is shared out among the colours by their time, so that brief events still show.
  const drawLane = (lane, y, byStage) => {
    const columns = Array.from({ length: Math.ceil(chart.width) }, () => new Map());
    const pixels = chart.width / (to - from);
    for (const event of lane.events) {
      const [left, right] = [Math.max(0, (event.from - from) * pixels), Math.min(chart.width, (event.to - from) * pixels)];
      const computing = event.compute / event.cycles;
      let parts = [[COLOURS[event.activity], 1]];
      if (event.activity === "work")
        parts = byStage ? [[stageColour(event.stage), 1]] : [[COLOURS.compute, computing], [COLOURS.exchange, 1 - computing]];
      for (let x = Math.floor(left); x < right; x++) {
        const covered = Math.min(right, x + 1) - Math.max(left, x);
        for (const [colour, share] of parts) columns[x].set(colour, (columns[x].get(colour) ?? 0) + covered * share);
      }
    }
    const height = laneHeight - (laneHeight > 12 ? 3 : 1);
    columns.forEach((column, x) => {
      let top = y + height;
      for (const [colour, share] of [...column].sort()) chart.box(colour, x, (top -= share * height), 1, share * height);
    });
  };
  const draw = () => {
    const byStage = choice.selectedIndex === 1;
    chart.clear(lanes.length * laneHeight);
    lanes.forEach((lane, i) => {
      drawLane(lane, i * laneHeight, byStage);
      if (i % Math.ceil(12 / laneHeight) === 0) chart.write(lane.name, -6, (i + 0.5) * laneHeight - 1, "right");
    });
    const ticks = Math.max(1, Math.floor(chart.width / 150));
    for (let i = 0; i <= ticks; i++) {
      const align = i === 0 ? "left" : i === ticks ? "right" : "center";
      const cycle = scale.cycle(from + ((to - from) * i) / ticks);
      const isClose = scale.cycle(from) > 0.95 * scale.cycle(to); // three digits would not tell the ticks apart
      chart.write(isClose ? `cycle ${whole(cycle)}` : duration(cycle), (chart.width * i) / ticks, chart.height + 10, align);
    }
    const used = new Set(events.map((event) => event.activity));
    const entries = (keys) => keys.map((key) => [COLOURS[key], ACTIVITIES[key]]);
    const work = byStage
      ? [...stages.slice(0, 24).map((stage) => [stageColour(stage), `Stage ${stage}`]), [stageColour(null), "Other work"]]
      : entries(["compute", "exchange"]);
    showLegend("timeline-legend", [...work, ...entries(Object.keys(ACTIVITIES).filter((key) => used.has(key)))]);
  };
  const chart = new Chart("timeline-chart", draw, (x, y) => {
    const [lane, place] = [lanes[Math.floor(y * lanes.length)], from + x * (to - from)];
    const event = lane.events.find((e) => e.from <= place && place < e.to);
    return event && [
      `${lane.name}${event.stage === null ? "" : `, stage ${event.stage}`}: ${ACTIVITIES[event.activity] ?? "Work"}`,
      event.op !== null && labelOf(event.op) + (event.isMerged ? " and others" : ""),
      `${counted(event.cycles, "cycle")} (${duration(event.cycles)}) from cycle ${whole(event.start)}`,
      event.activity === "work" && `${percent(event.compute / event.cycles)} compute; the rest is exchange and sync`,
    ];
  });
  const hasStages = facts.pipeline_stages > 1 && stages.length > 0;
  const choice = offer("timeline-colours", hasStages ? ["By activity", "By stage"] : ["By activity"], Number(hasStages), draw);
  const zoom = (low, high) => {
    [from, to] = [low, Math.max(high, low + 1)];
    draw();
  };
  onDrag(chart, (low, high) => zoom(from + low * (to - from), from + high * (to - from)));
  byId("timeline-reset").onclick = () => zoom(0, scale.length);
  byId("timeline-note").textContent = [
    scale.hasGaps && "A long loop shows its first passes and its last. Those between are squeezed, so the axis is not even.",
    end !== data.cycles && `This takes one side of each branch throughout. The run itself took ${duration(data.cycles)}.`,
  ].filter(Boolean).join(" ");
  draw();
}

// Calls `chosen` with the ends of a stretch that is dragged out, from 0 to 1.
function onDrag(chart, chosen) {
  let start = null;
  let picture = null;
  const ends = (event) => [start, clamp(chart.across(event), 0, 1)].sort((a, b) => a - b);
  chart.canvas.onpointerdown = (event) => {
    start = clamp(chart.across(event), 0, 1);
    picture = chart.pen.getImageData(0, 0, chart.canvas.width, chart.canvas.height);
    chart.canvas.setPointerCapture(event.pointerId);
  };
  chart.canvas.onpointermove = (event) => {
    if (start === null) return;
    const [low, high] = ends(event);
    chart.pen.putImageData(picture, 0, 0);
    chart.box("#1f293344", low * chart.width, 0, (high - low) * chart.width, chart.height);
  };
  chart.canvas.onpointerup = chart.canvas.onpointercancel = (event) => {
    if (start === null) return;
    const [low, high] = ends(event);
    start = null;
    chart.pen.putImageData(picture, 0, 0);
    if (event.type === "pointerup" && (high - low) * chart.width > 3) chosen(low, high);
  };
}

// The table of costs

const SUMS = ["cycles", "compute", "exchange", "sync", "transfers", "flops", "ideal", "lasting", "peak"];

function groupsOf(rows) {
  return records(rows, ["name", "kinds", "source", "ipus", ...SUMS, "largest"]);
}

function showCosts() {
  const groupings = [["Layer", data.byLayer], ["Source line", data.byLine], ["Kind of op", data.byKind], ["Op", data.byOp]];
  const allCycles = sum(groupsOf(data.byKind), (group) => group.cycles);
  const columns = [
    { title: "Name", of: (g) => g.name, style: "text" },
    { title: "Ops", of: (g) => (g.kinds === g.name ? "" : g.kinds?.split(",").sort().join(", ")), style: "text narrow" },
    { title: "Source", of: (g) => g.source?.replace(/.*\//s, ""), style: "text narrow", tip: (g) => g.source },
    { title: "IPUs", of: (g) => g.ipus?.split(",").sort((a, b) => a - b).join(", "), style: "text narrow" },
    { title: "Cycles", of: (g) => g.cycles, spell: whole },
    { title: "Share", of: (g) => g.cycles / allCycles, spell: percent },
    { title: "Compute", of: (g) => g.compute, spell: large },
    { title: "Exchange", of: (g) => g.exchange, spell: large },
    { title: "Sync", of: (g) => g.sync, spell: large },
    { title: "Transfers", of: (g) => g.transfers, spell: large },
    { title: "FLOPs", of: (g) => g.flops, spell: large, help: "Of matrix products and convolutions" },
    { title: "Utilisation", of: (g) => g.ideal / g.cycles, spell: percent, help: "FLOPs against the IPU's peak rate" },
    { title: "Always live", of: (g) => g.lasting, spell: bytes, help: "The variables and constants that it is first to read" },
    { title: "At peak", of: (g) => g.peak, spell: bytes, help: "Its temporaries that are live when the IPU is fullest" },
    { title: "Largest", of: (g) => g.largest, spell: bytes, help: "Its largest temporary" },
  ];
  const table = byId("cost-table");
  const [head, body, foot] = [add(add(table, "thead"), "tr"), add(table, "tbody"), add(table, "tfoot")];
  let [sorted, direction] = [columns[4], -1];
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) =>
    sorted.spell ? (sorted.of(a) || 0) - (sorted.of(b) || 0) : collator.compare(sorted.of(a) ?? "", sorted.of(b) ?? "");
  const addRow = (parent, group) => {
    const row = add(parent, "tr");
    for (const { of, spell, style, tip } of columns) {
      const cell = addCell(row, spell && of(group) ? spell(of(group)) : of(group) || "", style);
      if (tip) cell.title = tip(group) ?? "";
    }
  };
  const draw = () => {
    const wanted = byId("filter").value.toLowerCase();
    const groups = groupsOf(groupings[choice.selectedIndex][1]).filter((group) =>
      [group.name, group.kinds, group.source].some((text) => text?.toLowerCase().includes(wanted)));
    body.replaceChildren();
    foot.replaceChildren();
    groups.sort((a, b) => direction * compare(a, b)).forEach((group) => addRow(body, group));
    addRow(foot, { name: "Total", ...Object.fromEntries(SUMS.map((key) => [key, sum(groups, (group) => group[key])])) });
    for (const column of columns)
      column.heading.setAttribute("aria-sort", column !== sorted ? "none" : direction < 0 ? "descending" : "ascending");
  };
  for (const column of columns) {
    column.heading = add(head, "th", "", column.style);
    column.heading.title = column.help ?? "";
    add(column.heading, "button", column.title).onclick = () => {
      direction = column === sorted ? -direction : column.spell ? -1 : 1;
      sorted = column;
      draw();
    };
  }
  const choice = offer("grouping", groupings.map(([name]) => `By ${name.toLowerCase()}`), 0, draw);
  byId("filter").oninput = draw;
  draw();
}

showCosts(); // first, since it decides whether the window has a scroll bar
showSummary();
showMemory();
showLiveness();
showTimeline();
