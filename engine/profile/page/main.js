// The headline figures, and the start.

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

showCosts(); // first, since it decides whether the window has a scroll bar
showSummary();
showMemory();
showLiveness();
showTimeline();
