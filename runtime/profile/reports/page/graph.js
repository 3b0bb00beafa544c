
/** Shows one of the drawings through a camera, beside a rail that maps its whole height. */
class GraphView {
  /** The least scale at which labels can be read. */
  static LEGIBLE = 0.8;

  constructor(onSelect) {
    this.drawings = profile.layouts.map((layout, index) => new Drawing(layout, index === 0));
    this.marks = new Map();
    this.choose(profile.runs > 0 ? 0 : 1);
    for (const button of byId("drawings").children) button.onclick = () => this.choose(Number(button.value));

    onWheel(byId("graph"), ({ dx, dy, factor, x, y, ctrlKey }) => (ctrlKey ? this.zoom(factor, x, y) : this.pan(-dx, -dy)));
    onDrag(
      byId("graph"),
      (dx, dy) => this.pan(dx, dy),
      ({ target }) => {
        const region = regions[target.closest(".arm")?.dataset.region];
        if (region) this.unfold((each) => (each === region ? !each.open : each.open));
        else onSelect(nodes[target.closest(".node")?.dataset.node]);
      },
    );
    const rail = byId("rail");
    rail.onpointerdown = rail.onpointermove = ({ buttons, offsetY }) => {
      if (buttons === 1) this.lookAtHeight(this.whole.y + (offsetY / rail.clientHeight) * this.whole.height);
    };
  }

  choose(index) {
    this.drawing = this.drawings[index];
    pressButton("drawings", index);
    byId("view").replaceChildren(this.drawing.element);
    this.arrange();
    this.fit(GraphView.LEGIBLE);
  }

  /** `open(region)` says which regions stand unfolded. */
  unfold(open) {
    for (const region of regions.slice(1)) region.open = open(region);
    this.arrange();
    this.drawRail();
  }

  arrange() {
    this.drawing.arrange();
    this.whole = byId("view").getBBox();
    for (const [name, marked] of this.marks) this.mark(name, marked);
  }

  /** Gives the class `name` to the boxes of just these nodes, also to those that are drawn later. */
  mark(name, marked) {
    this.marks.set(name, marked);
    const ids = new Set(marked.map((node) => this.shownAs(node).id));
    for (const [id, shape] of this.drawing.shapes) shape.classList.toggle(name, ids.has(id));
  }

  /** The node whose box stands for this one. */
  shownAs(node) {
    return this.drawing.placeOf(node) ? node : nodes[node.group ?? node.id];
  }

  /** Unfolds the regions around a node, and brings it into view. */
  reveal(wanted) {
    if (!this.drawing.placeOf(this.shownAs(wanted)) && this.drawings[1].placeOf(wanted)) this.choose(1);
    const node = this.shownAs(wanted);
    for (let outer = regions[node.region]; outer.id !== 0; outer = regions[outer.parent]) outer.open = true;
    this.arrange();
    const place = this.drawing.placeOf(node);
    if (!place) return;
    const { clientWidth, clientHeight } = byId("stage");
    const scale = Math.max(this.camera.scale, 1);
    this.look({ scale, x: clientWidth * 0.3 - place.x * scale, y: clientHeight / 2 - place.y * scale });
  }

  /** Shows all of it or, if that needs a scale below `least`, its start. */
  fit(least = 0) {
    const width = byId("stage").clientWidth - byId("rail").clientWidth;
    const { whole } = this;
    const scale = Math.max(least, Math.min(1.25, (width - 24) / whole.width, (byId("stage").clientHeight - 24) / whole.height));
    const first = [...this.drawing.panels[0].boxes.values()].reduce((a, b) => (b.y < a.y ? b : a), { x: 0, y: Infinity });
    const spare = width - whole.width * scale;
    const left = spare > 0 ? spare / 2 : Math.min(8, width / 2 - first.x * scale);
    this.look({ scale, x: left - whole.x * scale, y: 12 - whole.y * scale });
  }

  /** Centres the box that is nearest to this height. */
  lookAtHeight(y) {
    const distance = (place) => Math.abs(place.y - y);
    const nearest = this.places().reduce((a, b) => (distance(b) < distance(a) ? b : a), { x: 0, y: Infinity });
    const { scale } = this.camera;
    this.look({ scale, x: byId("stage").clientWidth / 2 - nearest.x * scale, y: byId("stage").clientHeight / 2 - y * scale });
  }

  pan(dx, dy) {
    this.look({ ...this.camera, x: this.camera.x + dx, y: this.camera.y + dy });
  }

  zoom(factor, x, y) {
    const { scale, x: left, y: top } = this.camera;
    const ratio = Math.min(4, Math.max(0.01, scale * factor)) / scale;
    this.look({ scale: scale * ratio, x: x - (x - left) * ratio, y: y - (y - top) * ratio });
  }

  look(camera) {
    this.camera = camera;
    byId("view").setAttribute("transform", `translate(${camera.x} ${camera.y}) scale(${camera.scale})`);
    this.drawRail();
  }

  /** Each node's box that is on show. */
  places() {
    const shown = new Set(this.drawing.shown.map(({ region }) => region.id));
    return nodes.filter((node) => shown.has(node.region)).map((node) => ({ node, ...this.drawing.placeOf(node) })).filter(({ y }) => y !== undefined);
  }

  /** A bar for each box, as long as its time, and a frame around the part that is in view. */
  drawRail() {
    const { clientWidth, clientHeight } = byId("rail");
    const pen = penFor(byId("rail"));
    const railY = (y) => ((y - this.whole.y) / this.whole.height) * clientHeight;
    for (const { node, y } of this.places().filter(({ node }) => node.inner_ns > 0)) {
      const length = clientWidth * Math.sqrt(node.inner_ns / mostInner);
      pen.fillStyle = colour(node);
      pen.fillRect(clientWidth - length, railY(y) - 1.5, length, 3);
    }
    const { y, scale } = this.camera;
    const top = Math.max(0.5, railY(-y / scale));
    pen.strokeStyle = "#8a94a3";
    pen.strokeRect(0.5, top, clientWidth - 1, Math.min(clientHeight - 0.5, railY((clientHeight - y) / scale)) - top);
  }
}
