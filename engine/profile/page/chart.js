// A canvas with axes and a tip.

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
