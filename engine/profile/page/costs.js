// The table of costs.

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
