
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

/** Each region is a panel. An unfolded one stands to the right of the panel that holds its node. */
class GraphView {
  static PAD = 12;
  static HEADING = 20;
  static GAP = 44;

  constructor(onSelect) {
    const layouts = parseLayout(profile.layout);
    this.regions = profile.regions.map((region, id) => ({ ...region, ...layouts[id], id, inside: [] }));
    for (const region of this.regions.slice(1)) {
      this.regions[region.parent].inside.push(region);
      region.taken = armEntries(nodes[region.owner], region.arm) > 0;
      region.open = region.parent === 0 || (region.taken && nodes[region.owner].outer_ns > 0);
    }
    this.regions[0].open = this.regions[0].taken = true;
    this.shapes = new Map();
    this.marks = new Map();
    this.links = byId("view").appendChild(svg("g", {}));
    this.camera = { x: 0, y: 0, scale: 1 };
    this.arrange();

    onWheel(byId("graph"), (factor, x, y) => this.zoom(factor, x, y));
    onDrag(
      byId("graph"),
      (dx, dy) => this.look({ ...this.camera, x: this.camera.x + dx, y: this.camera.y + dy }),
      ({ target }) => {
        const region = this.regions[target.closest(".arm")?.dataset.region];
        if (region) this.unfold((each) => (each === region ? !each.open : each.open));
        else onSelect(nodes[target.closest(".node")?.dataset.node]);
      },
    );
  }

  /** `open(region)` says which regions stand unfolded. */
  unfold(open) {
    for (const region of this.regions.slice(1)) region.open = open(region);
    this.arrange();
  }

  /** Gives the class `name` to just these nodes, also to those that are drawn later. */
  mark(name, marked) {
    this.marks.set(name, new Set(marked.map((node) => node.id)));
    for (const [id, shape] of this.shapes) shape.classList.toggle(name, this.marks.get(name).has(id));
  }

  /** Unfolds the regions around a node, and brings it into view. */
  reveal(node) {
    const region = this.regions[node.region];
    for (let outer = region; outer.id !== 0; outer = this.regions[outer.parent]) outer.open = true;
    this.arrange();
    const box = region.boxes.get(`n${node.id}`);
    if (!box) return;
    const { clientWidth, clientHeight } = byId("stage");
    const scale = Math.max(this.camera.scale, 1);
    this.look({ scale, x: clientWidth * 0.35 - (region.x + box.x) * scale, y: clientHeight / 2 - (region.y + box.y) * scale });
  }

  /** Shows all of it or, if that needs a scale below `least`, its start. */
  fit(least = 0) {
    const { clientWidth, clientHeight } = byId("stage");
    const whole = byId("view").getBBox();
    const scale = Math.max(least, Math.min(1.25, (clientWidth - 24) / whole.width, (clientHeight - 48) / whole.height));
    const first = [...this.regions[0].boxes.values()].reduce((a, b) => (b.y < a.y ? b : a), { x: 0, y: Infinity });
    const spare = clientWidth - whole.width * scale;
    const left = spare > 0 ? spare / 2 : Math.min(8, clientWidth / 2 - first.x * scale);
    this.look({ scale, x: left - whole.x * scale, y: 8 - whole.y * scale });
  }

  zoom(factor, x, y) {
    const { scale, x: left, y: top } = this.camera;
    const ratio = Math.min(4, Math.max(0.01, scale * factor)) / scale;
    this.look({ scale: scale * ratio, x: x - (x - left) * ratio, y: y - (y - top) * ratio });
  }

  look(camera) {
    this.camera = camera;
    byId("view").setAttribute("transform", `translate(${camera.x} ${camera.y}) scale(${camera.scale})`);
  }

  arrange() {
    const { PAD, HEADING, GAP } = GraphView;
    for (const region of this.regions) region.panel?.setAttribute("display", "none");
    this.links.replaceChildren();
    let column = [Object.assign(this.regions[0], { x: 0, y: 0 })];
    while (column.length > 0) {
      for (const region of column) this.show(region);
      const x = column.reduce((right, region) => Math.max(right, region.x + region.width), 0) + 2 * PAD + GAP;
      column = column.flatMap((region) => region.inside.filter((inner) => inner.open));
      column.sort((a, b) => this.anchor(a).y - this.anchor(b).y || b.taken - a.taken);
      let bottom = -Infinity;
      for (const region of column) {
        const from = this.anchor(region);
        region.x = x;
        region.y = Math.max(from.y - Math.min(region.height / 2, from.y), bottom + 3 * PAD + HEADING);
        bottom = region.y + region.height;
        const to = { x: x - PAD, y: Math.min(Math.max(from.y, region.y), bottom) };
        const d = `M${from.x},${from.y}C${to.x - PAD},${from.y} ${to.x - GAP},${to.y} ${to.x},${to.y}`;
        this.links.append(svg("path", { d, class: region.taken ? "link taken" : "link" }));
      }
    }
  }

  /** The right side of the node that owns a region. */
  anchor(region) {
    const outer = this.regions[region.parent];
    const box = outer.boxes.get(`n${region.owner}`) ?? { x: 0, y: 0, width: 0 };
    return { x: outer.x + box.x + box.width / 2, y: outer.y + box.y };
  }

  show(region) {
    region.panel ??= byId("view").appendChild(this.drawPanel(region));
    region.panel.removeAttribute("display");
    region.panel.setAttribute("transform", `translate(${region.x} ${region.y})`);
    for (const inner of region.inside) if (inner.sign) inner.sign.textContent = inner.open ? "− " : "+ ";
  }

  drawPanel(region) {
    const { PAD, HEADING } = GraphView;
    const panel = svg("g", { class: region.id === 0 ? "region main" : region.taken ? "region" : "region dead", "data-region": region.id });
    if (region.id !== 0) {
      const owner = nodes[region.owner];
      region.width = Math.max(region.width, 150);
      panel.append(
        svg("rect", { class: "frame", x: -PAD, y: -PAD - HEADING, width: region.width + 2 * PAD, height: region.height + 2 * PAD + HEADING, rx: 8 }),
        svg("text", { class: "heading", y: -HEADING + 4 }, `${tail(owner.arms[region.arm], 16)}: ${armText(owner, region.arm)}`),
      );
    }
    const ran = (name) => name[0] !== "n" || nodes[name.slice(1)].executions > 0;
    for (const taken of [false, true]) {
      const d = region.edges.filter((edge) => edge.ends.every(ran) === taken).map((edge) => edge.path).join("");
      panel.append(svg("path", { class: taken ? "edge taken" : "edge", d }));
    }
    for (const [name, box] of region.boxes) {
      const shape = name[0] === "n" ? this.drawNode(nodes[name.slice(1)], box, region) : this.drawPort(name, box);
      shape.setAttribute("transform", `translate(${box.x} ${box.y - box.height / 2})`);
      panel.append(shape);
    }
    return panel;
  }

  drawPort(name, { width, height }) {
    const text = (name[0] === "i" ? profile.inputs : profile.outputs)[name.slice(1)];
    return svg("g", { class: "port" }, svg("title", {}, text), svg("rect", { x: -width / 2, width, height, rx: height / 2 }), svg("text", { y: 14 }, tail(text, 22)));
  }

  drawNode(node, { width, height }, region) {
    const time = node.arms ? node.outer_ns : node.inner_ns;
    const shape = svg(
      "g",
      { class: node.executions > 0 ? "node" : "node dead", "data-node": node.id },
      svg("title", {}, label(node)),
      svg("rect", { x: -width / 2, width, height, rx: 5, fill: colour(node) }),
      svg("text", { class: "op", y: 14 }, time > 0 ? `${tail(node.op, 11)} · ${timeText(time)}` : tail(node.op, 20)),
      svg("text", { y: 26 }, tail(node.name, 25)),
    );
    const arms = region.inside.filter((inner) => inner.owner === node.id);
    const each = (width - 4) / arms.length;
    arms.forEach((inner, i) => {
      const x = 2 - width / 2 + each * i;
      inner.sign = svg("tspan", {});
      const name = node.arms[inner.arm].replace(/_branch$/, "").slice(0, 5);
      const share = inner.taken ? ` ${armText(node, inner.arm)}` : "";
      shape.append(
        svg("g", { class: inner.taken ? "arm taken" : "arm", "data-region": inner.id },
          svg("rect", { x: x + 1, y: 34, width: each - 2, height: 18, rx: 4 }),
          svg("text", { x: x + each / 2, y: 46 }, inner.sign, arms.length > 2 ? "" : name + share)),
      );
    });
    for (const [name, marked] of this.marks) shape.classList.toggle(name, marked.has(node.id));
    this.shapes.set(node.id, shape);
    return shape;
  }
}
