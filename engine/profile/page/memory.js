// Memory per tile, and liveness.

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
