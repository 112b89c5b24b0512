// Draws what a release was made from, left to right. A node is {kind, name, href, sources}.

import { h, svg } from "./dom.js";

const BOX = { width: 164, height: 46, characters: 19 };
const STEP = { x: BOX.width + 40, y: BOX.height + 12 };

/** Gives each node its distance from the root, and a row: a new one for a leaf, else the middle of its sources'. */
function place(node, depth, layout) {
  const sources = (node.sources ?? []).map((source) => place(source, depth + 1, layout));
  const row = sources.length > 0 ? (sources[0].row + sources.at(-1).row) / 2 : layout.rows++;
  const placed = { ...node, sources, depth, row };
  layout.nodes.push(placed);
  layout.depth = Math.max(layout.depth, depth);
  return placed;
}

function clip(text) {
  const characters = [...text];
  return characters.length > BOX.characters ? `${characters.slice(0, BOX.characters - 1).join("")}…` : text;
}

export function graph(root) {
  const layout = { nodes: [], rows: 0, depth: 0 };
  place(root, 0, layout);
  const left = (node) => 4 + (layout.depth - node.depth) * STEP.x;
  const top = (node) => 4 + node.row * STEP.y;

  function edge(from, to) {
    const [x0, x1] = [left(from) + BOX.width, left(to)];
    const [y0, y1] = [top(from) + BOX.height / 2, top(to) + BOX.height / 2];
    const middle = (x0 + x1) / 2;
    return svg("path", { d: `M${x0} ${y0}C${middle} ${y0} ${middle - 6} ${y1} ${x1 - 6} ${y1}h5m-5 -4l5 4l-5 4` });
  }

  function box(node) {
    const drawn = svg("g", { class: node.depth ? null : "root", transform: `translate(${left(node)} ${top(node)})` },
      svg("title", {}, `${node.kind}: ${node.name}`),
      svg("rect", { width: BOX.width, height: BOX.height, rx: 8 }),
      svg("text", { class: "kind", x: 10, y: 17 }, clip(node.kind)),
      svg("text", { x: 10, y: 35 }, clip(node.name)));
    return node.href ? svg("a", { href: node.href }, drawn) : drawn;
  }

  const extent = { width: layout.depth * STEP.x + BOX.width + 8, height: layout.rows * STEP.y - 4 };
  return h("div.graph", { tabindex: 0, role: "group", "aria-label": "What this release was made from" },
    svg("svg", extent, layout.nodes.flatMap((node) => node.sources.map((source) => edge(source, node))),
      layout.nodes.map(box)));
}
