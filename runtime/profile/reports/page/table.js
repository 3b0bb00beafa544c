
const perNanosecond = (amount, row) => (row.inner_ns > 0 ? amount / row.inner_ns : 0);

/** `format` makes a column numeric. `only` limits it to rows that are nodes, or to those that are groups.
 * Text is cut short unless it is `whole`. */
const COLUMNS = [
  { heading: "Name", value: (row) => (row.op === undefined ? row.name : label(row)) },
  { heading: "Op", value: (row) => opsText(row, 16), only: "nodes" },
  { heading: "Nodes", value: (row) => row.nodes, format: countText, only: "groups" },
  { heading: "Inner", value: (row) => row.inner_ns, format: timeText },
  { heading: "Share", value: (row) => row.share, format: percentText },
  { heading: "Outer", value: (row) => row.outer_ns, format: timeText },
  { heading: "Calls", value: (row) => row.calls, format: countText },
  { heading: "Median", value: (row) => row.median_ns ?? 0, format: timeText },
  { heading: "p99", value: (row) => row.p99_ns ?? 0, format: timeText },
  { heading: "Bytes", value: (row) => row.bytes, format: bytesText },
  { heading: "GFLOP/s", value: (row) => perNanosecond(row.flops, row), format: figure },
  { heading: "GB/s", value: (row) => perNanosecond(row.bytes, row), format: figure },
  { heading: "Kernel", value: (row) => row.kernel ?? "", only: "nodes", whole: true },
  { heading: "Shapes", value: (row) => row.shapes ?? "", only: "nodes", whole: true },
];

class TableView {
  /** More rows than this would make sorting and searching slow. */
  static MOST_ROWS = 500;

  constructor(onSelect, onSearch) {
    Object.assign(this, { onSelect, onSearch, by: "nodes", matches: () => true, order: COLUMNS[3], descending: true });
    for (const button of byId("groupings").children) button.onclick = () => this.group(button.value);
    this.draw();
  }

  group(by) {
    this.by = by;
    if (!this.columns().includes(this.order)) Object.assign(this, { order: COLUMNS[3], descending: true });
    pressButton("groupings", by);
    this.draw();
  }

  filter(matches) {
    this.matches = matches;
    this.draw();
  }

  select(node) {
    this.selected = node;
    for (const line of byId("table").tBodies[0].rows) line.classList.toggle("selected", node !== undefined && line.row === node);
  }

  columns() {
    return COLUMNS.filter(({ only }) => !only || (only === "nodes") === (this.by === "nodes"));
  }

  draw() {
    const columns = this.columns();
    const { value, format } = this.order;
    const ascending = format ? (a, b) => value(a) - value(b) : (a, b) => value(a).localeCompare(value(b));
    const ran = (row) => row.executions !== 0;
    const busier = (a, b) => b.outer_ns - a.outer_ns || ran(b) - ran(a) || (a.op === "Constant") - (b.op === "Constant");
    const rows = profile[this.by].filter(this.matches).sort((a, b) => (this.descending ? ascending(b, a) : ascending(a, b)) || busier(a, b));
    const lines = rows.slice(0, TableView.MOST_ROWS).map((row) => this.drawRow(row, columns));
    if (rows.length > lines.length)
      lines.push(html("tr", {}, html("td", { colspan: columns.length, class: "quiet" }, `${rows.length - lines.length} more: sort or search to reach them`)));
    byId("table").tHead.replaceChildren(html("tr", {}, ...columns.map((column) => this.drawHeading(column))));
    byId("table").tBodies[0].replaceChildren(...lines);
    this.select(this.selected);
  }

  drawHeading(column) {
    const cell = html("th", { class: column.format ? "number" : "" }, column.heading);
    if (column === this.order) cell.setAttribute("aria-sort", this.descending ? "descending" : "ascending");
    cell.onclick = () => {
      this.descending = column === this.order ? !this.descending : Boolean(column.format);
      this.order = column;
      this.draw();
    };
    return cell;
  }

  drawRow(row, columns) {
    const cells = columns.map(({ value, format, heading, whole }) => {
      const content = value(row);
      if (!format) return html("td", { title: content }, whole ? content : tail(content, 30));
      const cell = html("td", { class: heading === "Share" ? "number share" : "number" }, content > 0 ? format(content) : "");
      if (heading === "Share") cell.style.setProperty("--share", percentText(content));
      return cell;
    });
    const line = html("tr", { class: row.executions === 0 ? "dead" : "" }, ...cells);
    line.row = row;
    line.onclick = () => (this.by === "nodes" ? this.onSelect(row) : this.onSearch(row.name));
    return line;
  }
}
