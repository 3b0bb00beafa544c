
/** Leaves out the entries that have nothing to say. */
const definitions = (entries) =>
  entries.filter(([, content]) => content).map(([term, content]) => [html("dt", {}, term), html("dd", {}, content)]);

function showHeader() {
  const { wall, mean } = profile;
  document.title = byId("title").textContent = profile.title;
  const figures = definitions([
    ["median run", wall && timeText(wall.median_ns)],
    ["p99", wall && timeText(wall.p99_ns)],
    ["mean inner", timeText(mean.inner_ns)],
    mean.overlap_ns > 0 ? ["mean elapsed", timeText(mean.wall_ns)] : ["overhead", timeText(mean.overhead_ns)],
    ["transfers", mean.transfer_bytes > 0 && `${bytesText(mean.transfer_bytes)} in ${timeText(mean.transfer_ns)}`],
    ["runs", profile.only_warmup ? `${profile.runs}, warm-up only` : `${profile.runs} + ${profile.warmup_runs} warm-up`],
    ["load, plan", `${timeText(profile.load_ns)}, ${timeText(profile.warmup_plan_ns)}`],
    ["peak memory", bytesText(profile.peak_bytes)],
    ["nodes that ran", `${nodes.filter((node) => node.executions > 0).length} of ${nodes.length}`],
    ["host fallbacks", String(nodes.filter((node) => node.on_host).length)],
  ]);
  byId("figures").append(...figures.map((pair) => html("div", {}, ...pair)));
}

function linksTo(ids) {
  const link = (node) => Object.assign(html("a", { title: label(node) }, node.op), { onclick: () => visit(node) });
  return ids.length > 0 && html("span", {}, ...ids.slice(0, 100).flatMap((id) => [link(nodes[id]), " "]));
}

function showDetails(node) {
  byId("details").hidden = !node;
  if (!node) return;
  const entries = definitions([
    ["op", node.op],
    ["path", node.path],
    ["executions", node.executions > 0 ? String(node.executions) : "never ran"],
    ...(node.arms ?? []).map((arm, i) => [arm, armText(node, i)]),
    ["inner", node.inner_ns > 0 && `${timeText(node.inner_ns)} (${percentText(node.share)})`],
    ["outer", node.outer_ns > node.inner_ns && timeText(node.outer_ns)],
    ["median, p99", node.median_ns > 0 && `${timeText(node.median_ns)}, ${timeText(node.p99_ns)}`],
    ["kernel", node.kernel && `${node.kernel}${node.on_host ? " (on the host)" : ""}`],
    ["shapes", node.shapes],
    ["fused with", linksTo(node.members ?? [])],
    ["fused into", node.group !== null && node.group !== node.id && linksTo([node.group])],
    ["reads", linksTo(node.sources)],
    ["read by", linksTo(nodes.filter((other) => other.sources.includes(node.id)).map((other) => other.id))],
  ]);
  byId("details").replaceChildren(html("h3", {}, label(node)), html("dl", {}, ...entries.flat()));
}

/** `node` may be undefined, for none. */
function select(node) {
  graph.mark("selected", node ? [node] : []);
  graph.mark("related", nodes.filter((other) => other.group !== null && other.group === node?.group));
  table.select(node);
  timeline.select(node);
  showDetails(node);
}

function visit(node) {
  if (node) graph.reveal(node);
  select(node);
}

let found = [];
let nextFound = 0;

function search(text) {
  byId("search").value = text;
  const wanted = text.toLowerCase();
  const matches = (row) => [row.name, row.op, row.kernel].some((field) => field?.toLowerCase().includes(wanted));
  found = wanted ? nodes.filter(matches).sort((a, b) => b.inner_ns - a.inner_ns || b.executions - a.executions) : [];
  nextFound = 0;
  byId("matches").textContent = wanted ? `${found.length} found${found.length > 0 ? "; Enter visits" : ""}` : "";
  graph.mark("match", found);
  table.filter(matches);
}

showHeader();
const table = new TableView(visit, search);
const timeline = new TimelineView(visit);
const graph = new GraphView(select);

byId("search").oninput = (event) => search(event.target.value);
byId("search").onkeydown = (event) => {
  if (event.key === "Enter" && found.length > 0) visit(found[nextFound++ % found.length]);
};
byId("fit").onclick = () => graph.fit();
for (const [id, open] of [["unfold", true], ["fold", false]]) {
  byId(id).hidden = profile.regions.length === 1;
  byId(id).onclick = () => {
    graph.unfold(() => open);
    graph.fit(GraphView.LEGIBLE);
  };
}
