// Boxes and arrows, laid out from left to right.
import { Graph, layout } from '@dagrejs/dagre';
import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';

export interface Box {
  readonly id: string;
  readonly content: ComponentChildren;
}

export interface Arrow {
  readonly from: string;
  readonly to: string;
  readonly label?: string;
  /** Written under the label. */
  readonly note?: string;
  readonly title?: string;
  readonly class?: string;
  readonly width?: number;
}

interface DiagramProps {
  readonly boxes: readonly Box[];
  readonly arrows: readonly Arrow[];
  readonly size: Size;
  /** The room kept for each arrow's label. It is fixed, so that a count that grows moves nothing. */
  readonly labelWidth: number;
}

type Size = { readonly width: number; readonly height: number };
type Point = { readonly x: number; readonly y: number };

/** Below this the text is too small to read, and the diagram scrolls instead. */
const SMALLEST_SCALE = 0.72;
const WIDE = 1900;

function place({ boxes, arrows, size, labelWidth }: DiagramProps): Size & { centres: Point[]; bends: Point[][] } {
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: 'LR', nodesep: 20, edgesep: 14, ranksep: 48, marginx: 16, marginy: 20 });
  for (const { id } of boxes) graph.setNode(`box ${id}`, { ...size });
  const ends = arrows.map(({ from, to }, index) => ({ v: `box ${from}`, w: `box ${to}`, name: String(index) }));
  for (const end of ends) graph.setEdge(end, { width: labelWidth, height: 30, labelpos: 'c' });
  layout(graph);
  const { width, height } = graph.graph() as Size;
  return {
    width,
    height,
    centres: boxes.map(({ id }) => graph.node(`box ${id}`) as Point),
    bends: ends.map((end) => (graph.edge(end) as { points: Point[] }).points.slice(1, -1)),
  };
}

/** Level where it leaves and meets each point. */
function curveThrough([first, ...rest]: readonly Point[]): string {
  let last = first!;
  const curves = rest.map((point) => {
    const middle = (last.x + point.x) / 2;
    const curve = `C${middle} ${last.y} ${middle} ${point.y} ${point.x} ${point.y}`;
    last = point;
    return curve;
  });
  return `M${first!.x} ${first!.y}${curves.join('')}`;
}

export function Diagram(props: DiagramProps): VNode {
  const { boxes, arrows, size } = props;
  const shape = JSON.stringify([boxes.map(({ id }) => id), arrows.map(({ from, to }) => [from, to]), props.labelWidth]);
  const { width, height, centres, bends } = useMemo(() => place(props), [shape]);
  const frame = useRef<HTMLDivElement>(null);
  const [fits, setFits] = useState(false);
  useEffect(() => {
    const [whole, chosen] = [frame.current!, frame.current!.querySelector('[aria-current]')?.getBoundingClientRect()];
    const { x, y } = whole.getBoundingClientRect();
    if (chosen)
      whole.scrollBy(chosen.x + chosen.width / 2 - x - whole.clientWidth / 2, chosen.y - y - whole.clientHeight / 2);
  }, [shape, fits]);
  const centreOf = new Map(boxes.map(({ id }, index) => [id, centres[index]!]));

  const drawn = arrows.map((arrow, index) => {
    const [from, to, via] = [centreOf.get(arrow.from)!, centreOf.get(arrow.to)!, bends[index]!];
    const side = (to.x > from.x ? size.width : -size.width) / 2;
    const tip = { x: to.x - side, y: to.y };
    const head = Math.sign(side) * 7;
    const label = via[Math.floor(via.length / 2)]!;
    // Level under its label, and past the boxes that it skips.
    const stretches = via.flatMap((point, step) => {
      const reach = step % 2 === 0 ? (Math.sign(side) * props.labelWidth) / 2 : side;
      return [-reach, reach].map((by) => ({ x: point.x + by, y: point.y }));
    });
    const points = [{ x: from.x + side, y: from.y }, ...stretches, { x: tip.x - head, y: tip.y }];
    return (
      <g class={`arrow ${arrow.class ?? ''}`} role="img" aria-label={arrow.title}>
        <title>{arrow.title}</title>
        <path class="line" d={curveThrough(points)} stroke-width={arrow.width ?? 1.5} />
        <path class="head" d={`M${tip.x} ${tip.y}l${-head - Math.sign(side)} -5v10z`} />
        <text x={label.x + 4} y={label.y - 8}>
          {arrow.label}
        </text>
        <text class="note" x={label.x + 4} y={label.y + 16}>
          {arrow.note}
        </text>
      </g>
    );
  });
  return (
    <div class="diagram" ref={frame}>
      {width > WIDE && (
        <button type="button" class="zoom" onClick={() => setFits(!fits)}>
          {fits ? 'Zoom in' : 'Zoom out'}
        </button>
      )}
      <svg
        role="group"
        viewBox={`0 0 ${width} ${height}`}
        style={{ maxWidth: `${width}px`, minWidth: fits ? 0 : `${width * SMALLEST_SCALE}px` }}
      >
        {drawn}
        {boxes.map(({ id, content }, index) => (
          <foreignObject
            key={id}
            x={centres[index]!.x - size.width / 2}
            y={centres[index]!.y - size.height / 2}
            {...size}
          >
            {content}
          </foreignObject>
        ))}
      </svg>
    </div>
  );
}
