// One quantity over the last five minutes, drawn by uPlot.

import { element } from "./dom.js";
import { clock } from "./format.js";
import { SILENCE } from "./rates.js";

const HEIGHT = 150;
const SHORTEST = 60; // seconds on the time axis
const LONGEST = 300;

export class Chart {
  #times = [];
  #values = [];
  #plot;
  #shown = false;

  /** The line takes the box's CSS colour. The axis reaches at least `floor`. */
  constructor(box, { format, tick, floor }) {
    const style = getComputedStyle(box);
    const token = (name) => () => style.getPropertyValue(name);
    const axis = {
      stroke: token("--muted"),
      font: `11px ${style.fontFamily}`,
      grid: { stroke: token("--rule"), width: 1 },
      ticks: { show: false },
    };
    const reading = box.appendChild(element("span", { className: "reading" }));
    const showReading = ({ cursor: { idx }, data: [times, values] }) => {
      reading.textContent =
        idx == null ? "" : `${clock(times[idx] * 1000)}  ${format(values[idx])}`;
    };

    const options = {
      width: box.clientWidth,
      height: HEIGHT,
      padding: [10, 8, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false }, sync: { key: "overview" } },
      hooks: { setCursor: [showReading] },
      scales: {
        x: { range: () => this.#span() },
        y: { range: (_plot, _least, most) => [0, Math.max(floor, most * 1.15)] },
      },
      axes: [
        { ...axis, size: 24, space: 80, values: (_, times) => times.map((t) => clock(t * 1000)) },
        { ...axis, size: 56, space: 28, values: (_, values) => values.map(tick) },
      ],
      series: [
        {},
        {
          width: 2,
          stroke: () => style.color,
          fill: () => style.color.replace(")", ", 0.12)"),
          points: { show: false, filter: isolated, size: 4, fill: () => style.color },
        },
      ],
    };
    this.#plot = new uPlot(options, [[], []], box);

    new ResizeObserver(() => {
      this.#shown = box.clientWidth > 0;
      if (this.#shown) this.#plot.setSize({ width: box.clientWidth, height: HEIGHT });
      this.#draw();
    }).observe(box);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.#draw();
  }

  /** `time` is in Unix ms. A null value, or a long time with none, leaves a gap. */
  add(time, value) {
    const [now, last] = [time / 1000, this.#times.at(-1)];
    if (now <= last) return;
    if (now - last > SILENCE / 1000) this.#push((now + last) / 2, null);
    this.#push(now, value);
    while (this.#times[0] < now - LONGEST) {
      this.#times.shift();
      this.#values.shift();
    }
    this.#draw();
  }

  #draw() {
    if (this.#shown) this.#plot.setData([[...this.#times], [...this.#values]]);
  }

  #push(time, value) {
    this.#times.push(time);
    this.#values.push(value);
  }

  #span() {
    const last = this.#times.at(-1) ?? Date.now() / 1000;
    return [Math.min(this.#times[0] ?? last, last - SHORTEST), last];
  }
}

/** The points that no line reaches, which would otherwise not be seen. */
function isolated({ data: [, values] }) {
  const alone = (index) =>
    values[index] != null && (values[index - 1] ?? values[index + 1]) == null;
  return [...values.keys()].filter(alone);
}
