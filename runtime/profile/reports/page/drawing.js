
/** Reads `dot -Tplain`: inches, with y upwards. */
function parseLayout(plain) {
  const graphs = [];
  for (const line of plain.replaceAll("\\\n", "").split("\n")) {
    const [kind, ...words] = line.split(" ");
    const points = words.map((word) => word * 72);
    const graph = graphs.at(-1);
    if (kind === "graph") {
      graphs.push({ width: points[1], height: points[2], boxes: new Map(), edges: [] });
    } else if (kind === "node") {
      graph.boxes.set(words[0], { x: points[1], y: graph.height - points[2], width: points[3], height: points[4] });
    } else if (kind === "edge") {
      const curve = points.slice(3, 3 + 2 * words[2]).map((value, i) => (i % 2 ? graph.height - value : value).toFixed(1));
      graph.edges.push({ ends: words.slice(0, 2), path: `M${curve.slice(0, 2)}C${curve.slice(2)}` });
    }
  }
  return graphs;
}

/** The main graph, and each arm of a branch or loop. All drawings share which of them stand open. */
const regions = profile.regions.map((region, id) => ({ ...region, id, inside: [], nodes: 0, taken: true, open: true }));
for (const region of regions.slice(1)) {
  regions[region.parent].inside.push(region);
  region.taken = armEntries(nodes[region.owner], region.arm) > 0;
  region.open = region.parent === 0 || (region.taken && nodes[region.owner].outer_ns > 0);
}
for (const node of nodes) regions[node.region].nodes++;
for (const region of regions.slice(1).reverse()) regions[region.parent].nodes += region.nodes;

/** One layout of the graph. Each region is a panel, and an open one stands to the right of its node's. */
class Drawing {
  static PAD = 12;
  static HEADING = 20;
  static GAP = 36;

  /** `grouped` says that a box stands for a whole fused group. */
  constructor(layout, grouped) {
    this.grouped = grouped;
    this.panels = parseLayout(layout).map((graph, id) => ({ ...graph, x: 0, y: 0, region: regions[id] }));
    for (const panel of this.panels.slice(1)) {
      panel.width = Math.max(panel.width, 140);
      panel.height = Math.max(panel.height, 12);
    }
    /** By node id and by region id. Panels are drawn when they first open. */
    this.shapes = new Map();
    this.signs = new Map();
    this.links = svg("g", {});
    this.element = svg("g", {}, this.links);
  }

  /** Where the node's box stands once its region is open. Undefined if it has none. */
  placeOf(node) {
    const panel = this.panels[node.region];
    const box = panel.boxes.get(`n${node.id}`);
    return box && { ...box, x: panel.x + box.x, y: panel.y + box.y };
  }

  /** Shows the open regions, and lists their panels in `shown`. */
  arrange() {
    const { PAD, HEADING, GAP } = Drawing;
    for (const panel of this.panels) panel.element?.setAttribute("display", "none");
    this.links.replaceChildren();
    this.shown = [];
    for (let column = [this.panels[0]]; column.length > 0; ) {
      for (const panel of column) this.show(panel);
      const x = column.reduce((right, panel) => Math.max(right, panel.x + panel.width), 0) + 2 * PAD + GAP;
      column = column.flatMap(({ region }) => region.inside.filter((inner) => inner.open).map(({ id }) => this.panels[id]));
      column.sort((a, b) => this.anchor(a).y - this.anchor(b).y || a.height - b.height);
      let bottom = -Infinity;
      for (const panel of column) {
        const from = this.anchor(panel);
        const siblings = column.filter(({ region }) => region.owner === panel.region.owner);
        const height = siblings.reduce((sum, sibling) => sum + sibling.height, 0);
        panel.x = x;
        panel.y = Math.max(from.y - height / 2, PAD + HEADING, bottom + 3 * PAD + HEADING);
        bottom = panel.y + panel.height;
        const to = { x: x - PAD, y: Math.min(Math.max(from.y, panel.y - PAD), bottom) };
        const d = `M${from.x},${from.y}C${to.x - PAD},${from.y} ${to.x - GAP},${to.y} ${to.x},${to.y}`;
        this.links.append(svg("path", { d, class: panel.region.taken ? "link taken" : "link" }));
      }
    }
    for (const [id, sign] of this.signs) sign.textContent = regions[id].open ? "− " : "+ ";
  }

  /** The right side of the node that owns a panel's region. */
  anchor({ region }) {
    const { x, y, width } = this.placeOf(nodes[region.owner]) ?? { ...this.panels[region.parent], width: 0 };
    return { x: x + width / 2, y };
  }

  show(panel) {
    panel.element ??= this.element.appendChild(this.drawPanel(panel));
    panel.element.removeAttribute("display");
    panel.element.setAttribute("transform", `translate(${panel.x} ${panel.y})`);
    this.shown.push(panel);
  }

  drawPanel({ region, width, height, boxes, edges }) {
    const { PAD, HEADING } = Drawing;
    const element = svg("g", { class: region.taken ? "region" : "region dead" });
    if (region.id !== 0) {
      const owner = nodes[region.owner];
      element.append(
        svg("rect", { class: "frame", x: -PAD, y: -PAD - HEADING, width: width + 2 * PAD, height: height + 2 * PAD + HEADING, rx: 8 }),
        svg("text", { class: "heading", y: -HEADING + 4 }, `${tail(owner.arms[region.arm], 16)}: ${armText(owner, region.arm)}`),
      );
      const note = `${region.nodes} node${region.nodes === 1 ? "" : "s"}${region.taken ? ", no kernel" : " never ran"}`;
      if (boxes.size === 0) element.append(svg("text", { class: "note", y: 8 }, note));
    }
    const ran = (name) => name[0] !== "n" || nodes[name.slice(1)].executions > 0;
    for (const taken of [false, true]) {
      const d = edges.filter((edge) => edge.ends.every(ran) === taken).map((edge) => edge.path).join("");
      element.append(svg("path", { class: taken ? "edge taken" : "edge", d }));
    }
    for (const [name, box] of boxes) {
      const shape = name[0] === "n" ? this.drawNode(nodes[name.slice(1)], box) : this.drawPort(name, box);
      shape.setAttribute("transform", `translate(${box.x} ${box.y - box.height / 2})`);
      element.append(shape);
    }
    return element;
  }

  drawPort(name, { width, height }) {
    const text = (name[0] === "i" ? profile.inputs : profile.outputs)[name.slice(1)];
    const outline = svg("rect", { x: -width / 2, width, height, rx: height / 2 });
    return svg("g", { class: "port" }, svg("title", {}, text), outline, svg("text", { y: 14 }, tail(text, 26)));
  }

  drawNode(node, { width, height }) {
    const time = node.arms ? node.outer_ns : node.inner_ns;
    const ops = this.grouped ? opsText(node, 13) : node.op;
    const shape = svg(
      "g",
      { class: node.executions > 0 ? "node" : "node dead", "data-node": node.id },
      svg("title", {}, label(node)),
      svg("rect", { x: -width / 2, width, height, rx: 5, fill: colour(node) }),
      svg("text", { class: "op", y: 14 }, time > 0 ? `${tail(ops, 16)} · ${timeText(time)}` : tail(ops, 24)),
      svg("text", { y: 27 }, tail(node.name, 30)),
    );
    const arms = regions[node.region].inside.filter((inner) => inner.owner === node.id);
    const each = (width - 4) / arms.length;
    arms.forEach((inner, i) => {
      const x = 2 - width / 2 + each * i;
      const name = node.arms[inner.arm].replace(/_branch$/, "").slice(0, 5);
      this.signs.set(inner.id, svg("tspan", {}));
      shape.append(
        svg("g", { class: inner.taken ? "arm taken" : "arm", "data-region": inner.id },
          svg("rect", { x: x + 1, y: 34, width: each - 2, height: 18, rx: 4 }),
          svg("text", { x: x + each / 2, y: 46.5 }, this.signs.get(inner.id), arms.length > 2 ? "" : `${name} ${armText(node, inner.arm)}`)),
      );
    });
    this.shapes.set(node.id, shape);
    return shape;
  }
}
