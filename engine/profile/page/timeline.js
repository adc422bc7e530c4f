// What each IPU does when.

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
