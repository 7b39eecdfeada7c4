// Draws queues' usage as SVG: a heat map by hour of the day, and each queue over time.

/**
 * @typedef {Record<string, Record<string, number[]>>} Figures by measure and resource type, a value for each step
 * @typedef {{queue: string, leaf: boolean, mean: Figures, peak: Figures}} Queue
 * @typedef {{app: string, queue: string, submitMs: number}} Miss
 * @typedef {{name?: string, fromMs: number, stepMs: number, resources: string[], coveredMs: number[], queues: Queue[],
 *   slas?: {name: string, missed?: Miss[]}[], gaps?: {fromMs: number, toMs: number, reason?: string}[]}} View
 * @typedef {{atMs: number, label: string, href?: string}} Change
 * @typedef {{views: View[], zone?: string, changes?: Change[]}} Charts
 * @typedef {{resource: string, width: number, fromMs: number, toMs: number, changes: Change[],
 *   clock: (ms: number) => {day: string, time: string, hour: number}}} Frame
 */

const maxQueues = 40;
const hourMs = 3600e3;
const left = 46;
const leastCell = 21; // the width of three digits in the heat map

/**
 * @param {string} name an SVG element, or an HTML one after "html:"
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 * @returns {Element}
 */
function make(name, attributes = {}, ...children) {
  const element = name.startsWith("html:") ? document.createElement(name.slice(5)) : document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  element.append(...children);
  return element;
}

/** @param {string} resource @param {number} value @returns {string} */
function amount(resource, value) {
  let unit = 0;
  for (; resource === "memory-mb" && value >= 1024 && unit < 3; unit++) value /= 1024;
  return `${Number(value.toFixed(1))}${resource === "memory-mb" ? "MGTP"[unit] : ""}`;
}

const months = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sept", "Oct", "Nov", "Dec"];

/**
 * The reader's own zone needs no Intl, which is slow to start and slow for each step.
 * @type {Frame["clock"]}
 */
function localClock(ms) {
  const at = new Date(ms);
  const parts = [at.getHours(), at.getMinutes(), at.getSeconds()].slice(0, at.getSeconds() ? 3 : 2);
  const time = parts.map((part) => String(part).padStart(2, "0")).join(":");
  return { day: `${at.getDate()} ${months[at.getMonth()]}`, time, hour: at.getHours() };
}

/** @param {string | undefined} timeZone @returns {Frame["clock"]} */
function clockIn(timeZone) {
  if (!timeZone) return localClock;
  let format;
  try {
    format = new Intl.DateTimeFormat("en-GB", { timeZone, month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
  } catch {
    return clockIn(undefined);
  }
  return (ms) => {
    const p = Object.fromEntries(format.formatToParts(ms).map((part) => [part.type, part.value]));
    return { day: `${p.day} ${p.month}`, time: `${p.hour}:${p.minute}${p.second === "00" ? "" : ":" + p.second}`, hour: Number(p.hour) };
  };
}

/** @param {View} view @param {string} path @param {"mean" | "peak"} kind @param {string} measure @param {string} resource @returns {number[]} */
function values(view, path, kind, measure, resource) {
  return view.queues.find((q) => q.queue === path)?.[kind][measure]?.[resource] ?? view.coveredMs.map(() => 0);
}

/** @param {number[]} list @returns {number} */
const highest = (list) => list.reduce((a, b) => Math.max(a, b), 0);

/**
 * Returns, for each hour of the day, its highest value on any day. A mean would let a quiet stub of a day halve a peak.
 * @param {View} view @param {number[]} steps @param {number[][]} hours those that each step touches
 * @returns {(number | undefined)[]}
 */
function byHour(view, steps, hours) {
  /** @type {(number | undefined)[]} */
  const peaks = Array(24).fill(undefined);
  steps.forEach((value, i) => {
    for (const hour of view.coveredMs[i] ? hours[i] : []) peaks[hour] = Math.max(peaks[hour] ?? 0, value);
  });
  return peaks;
}

/**
 * Returns a caption's figures for the place under the mouse, or under the last tap.
 * @param {Element} svg @param {number} width @param {(x: number, target: Element) => string} describe @returns {Element}
 */
function readoutOf(svg, width, describe) {
  const readout = make("html:output");
  const show = (/** @type {Event} */ event) => {
    const box = svg.getBoundingClientRect();
    const x = ((/** @type {PointerEvent} */ (event).clientX - box.left) * width) / box.width;
    readout.textContent = describe(x, /** @type {Element} */ (event.target));
  };
  svg.addEventListener("pointerdown", show);
  svg.addEventListener("pointermove", show);
  svg.addEventListener("pointerleave", (event) => {
    if (/** @type {PointerEvent} */ (event).pointerType === "mouse") readout.replaceChildren();
  });
  return readout;
}

/** @param {number} share of the cluster @returns {Record<string, string | number>} */
const heat = (share) => ({ class: share > 1 ? "heat over" : "heat", opacity: 0.05 + 0.6 * Math.min(share, 1) });

/** @returns {Element} */
function heatKey() {
  /** @type {[number, string][]} */
  const steps = [[0, "0%"], [0.25, "25%"], [0.5, "50%"], [1, "100%"], [2, "more than the cluster has"]];
  return make("html:div", { class: "legend" }, ...steps.map(([share, text]) =>
    make("html:span", {}, make("svg", { viewBox: "0 0 22 12" }, make("rect", { ...heat(share), width: 22, height: 12 })), text)));
}

/**
 * Where 24 figures do not fit across, a column stands for several hours and shows the highest of them.
 * @param {View} view @param {string[]} paths @param {Frame} frame @returns {Element}
 */
function heatMap(view, paths, { resource, width, clock }) {
  const hours = view.coveredMs.map((_, i) =>
    Array.from({ length: Math.min(Math.ceil(view.stepMs / hourMs), 24) }, (_, h) => clock(view.fromMs + i * view.stepMs + h * hourMs).hour));
  const total = values(view, "root", "peak", "guarantee", resource);
  const names = Math.min(150, width / 4), span = Math.ceil((24 * leastCell) / (width - names)), cell = ((width - names) * span) / 24;
  const svg = make("svg", { viewBox: `0 0 ${width} ${paths.length * 20 + 18}`, role: "img", "aria-label": "Demand by queue and hour" });
  const starts = Array.from({ length: 24 / span }, (_, column) => column * span);
  starts.forEach((hour, column) => svg.append(make("text", { x: names + column * cell + 2, y: 12 }, String(hour).padStart(2, "0"))));
  paths.forEach((path, row) => {
    const y = 18 + row * 20, name = path === "root" ? "all queues" : path.slice(5);
    svg.append(make("text", { x: 0, y: y + 13 }, name.length * 6.5 > names ? "…" + name.slice(1 - names / 6.5) : name));
    const shares = values(view, path, "peak", "demand", resource).map((demand, i) => (total[i] ? demand / total[i] : 0));
    const peaks = byHour(view, shares, hours);
    starts.forEach((hour, column) => {
      const known = peaks.slice(hour, hour + span).filter((peak) => peak !== undefined);
      if (known.length === 0) return;
      const share = highest(known), x = names + column * cell, percent = Math.round(100 * share);
      svg.append(make("rect", { ...heat(share), x, y, width: cell - 1, height: 19 },
        make("title", {}, `${name}, ${hour}:00 to ${hour + span}:00: demand peaks at ${percent}% of the cluster`)));
      svg.append(make("text", { class: "cell", x: x + cell / 2, y: y + 13 }, percent > 999 ? `${Math.round(share)}x` : String(percent)));
    });
  });
  const caption = make("html:figcaption", {}, make("html:b", {}, "Peak demand by hour of the day, in % of the cluster"), view.name ?? "");
  const readout = readoutOf(svg, width, (_, target) => (target.matches("rect") ? target.textContent ?? "" : ""));
  return make("html:figure", {}, caption, svg, readout, heatKey());
}

/** @param {View} view @param {number[]} steps @param {(ms: number) => number} x @param {(v: number) => number} y @param {boolean} filled @returns {string} */
function stairs(view, steps, x, y, filled) {
  return steps.map((value, i) => {
    if (!view.coveredMs[i]) return "";
    const from = x(view.fromMs + i * view.stepMs), to = x(view.fromMs + (i + 1) * view.stepMs);
    const start = view.coveredMs[i - 1] ? "" : `M${from} ${y(filled ? 0 : value)}`;
    return `${start}V${y(value)}H${to}${filled && !view.coveredMs[i + 1] ? `V${y(0)}Z` : ""}`;
  }).join("");
}

/** @param {Frame} frame @param {(ms: number) => number} x @param {number} base @returns {Element[]} */
function timeAxis({ fromMs, toMs, width, clock }, x, base) {
  const least = ((toMs - fromMs) * 90) / width;
  const every = [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10800, 21600, 43200].map((s) => s * 1000).find((ms) => ms >= least) ?? Math.ceil(least / 864e5) * 864e5;
  const [hour, minute] = clock(fromMs).time.split(":").map(Number);
  const midnight = fromMs - (fromMs % 60e3) - hour * hourMs - minute * 60e3;
  const marks = [];
  // Marks that are hours apart follow the clock, which daylight saving moves.
  const stride = every < 864e5 ? Math.min(every, hourMs) : every;
  for (let ms = midnight + Math.ceil((fromMs - midnight) / stride) * stride; ms < toMs; ms += stride) {
    const { day, time, hour } = clock(every >= 864e5 ? ms + 2 * hourMs : ms); // clear of a change of daylight saving
    if (stride < every && hour % (every / hourMs)) continue;
    marks.push(make("path", { class: "grid", d: `M${x(ms)} 6V${base + 3}` }));
    if (x(ms) < width - 20) marks.push(make("text", { x: x(ms), y: base + 15, "text-anchor": "middle" }, every >= 864e5 || time === "00:00" ? day : time));
  }
  return marks;
}

/** @param {View} view @param {string} path @param {number} top @param {Frame} frame @returns {Element} */
function timeChart(view, path, top, frame) {
  const { resource, width, fromMs, toMs, clock } = frame, base = 126;
  const x = (/** @type {number} */ ms) => Math.round(10 * (left + ((width - left) * (Math.min(Math.max(ms, fromMs), toMs) - fromMs)) / (toMs - fromMs))) / 10;
  const y = (/** @type {number} */ value) => Math.round(10 * (base - (base - 12) * Math.min(value / top, 1.05))) / 10;
  const svg = make("svg", { viewBox: `0 0 ${width} ${base + 20}`, role: "img", "aria-label": `Usage of ${path}` }, ...timeAxis(frame, x, base));
  for (const value of [0, top / 2, top]) {
    svg.append(make("path", { class: "grid", d: `M${left} ${y(value)}H${width}` }), make("text", { x: left - 5, y: y(value) + 4, "text-anchor": "end" }, amount(resource, value)));
  }
  const means = ["allocated", "demand", "pending", "guarantee"].map((measure) => ({ measure, steps: values(view, path, "mean", measure, resource) }));
  const peaks = values(view, path, "peak", "demand", resource);
  svg.append(make("path", { class: "peak", d: stairs(view, peaks, x, y, true) }));
  for (const { measure, steps } of means) svg.append(make("path", { class: measure, d: stairs(view, steps, x, y, measure === "allocated") }));
  for (const gap of view.gaps ?? []) {
    svg.append(make("rect", { class: "gap", x: x(gap.fromMs), y: 6, width: Math.max(x(gap.toMs) - x(gap.fromMs), 1), height: base - 6 }, make("title", {}, `Gap: ${gap.reason ?? ""}`)));
  }
  for (const sla of view.slas ?? []) {
    for (const miss of sla.missed?.filter((m) => `${m.queue}.`.startsWith(`${path}.`)) ?? []) {
      svg.append(make("path", { class: "miss", d: `M${x(miss.submitMs)} 0v8` }, make("title", {}, `${miss.app} missed ${sla.name}`)));
    }
  }
  for (const change of frame.changes.filter((c) => c.atMs > fromMs && c.atMs < toMs)) {
    svg.append(make("a", change.href ? { href: change.href } : {}, make("path", { class: "change", d: `M${x(change.atMs)} 0V${base}` }, make("title", {}, change.label))));
  }
  const cut = peaks.map((peak, i) => (peak > top ? `M${x(view.fromMs + i * view.stepMs)} 4H${x(view.fromMs + (i + 1) * view.stepMs)}` : "")).join("");
  if (cut) svg.append(make("path", { class: "cut", d: cut }));
  const readout = readoutOf(svg, width, (at) => {
    const i = Math.floor((fromMs + ((at - left) / (width - left)) * (toMs - fromMs) - view.fromMs) / view.stepMs);
    if (!view.coveredMs[i]) return "";
    const { day, time } = clock(view.fromMs + i * view.stepMs);
    return [`${day} ${time}`, `peak ${amount(resource, peaks[i])}`, ...means.map((m) => `${m.measure} ${amount(resource, m.steps[i])}`)].join(" · ");
  });
  const above = cut && make("html:span", { class: "above" }, `▲ demand goes off the chart, to ${amount(resource, highest(peaks))}`);
  const caption = make("html:figcaption", {}, make("html:b", {}, path === "root" ? "All queues" : path), view.name ?? "", above);
  return make("html:figure", {}, caption, svg, readout);
}

/** @param {Charts} charts @returns {Element[]} */
function legend({ views, changes }) {
  const box = "M0 0H22V12H0Z", line = "M0 6H22", tick = "M11 0V12";
  const keys = [["demand", line, "demand"], ["peak", box, "its peak"], ["allocated", box, "allocated"], ["pending", line, "pending"], ["guarantee", line, "guarantee"]];
  if (views.some((v) => v.slas?.length)) keys.push(["miss", tick, "SLA miss"]);
  if (changes?.length) keys.push(["change", tick, "configuration change"]);
  if (views.some((v) => v.gaps?.length)) keys.push(["gap", box, "not recorded"]);
  return keys.map(([kind, d, text]) => make("html:span", {}, make("svg", { viewBox: "0 0 22 12" }, make("path", { class: kind, d })), text));
}

/**
 * Fills an element that is in the document with the charts. The element keeps the choice of resource type.
 * @param {HTMLElement} into @param {Charts} charts
 */
export function drawUsage(into, charts) {
  const { views } = charts, resource = into.dataset.resource ?? views[0].resources[0];
  const peakOf = (/** @type {string} */ path, /** @type {"mean" | "peak"} */ kind, /** @type {string} */ measure) =>
    highest(views.map((v) => highest(values(v, path, kind, measure, resource))));
  const leaves = [...new Set(views.flatMap((v) => v.queues.filter((q) => q.leaf).map((q) => q.queue)))];
  const busiest = leaves.map((path) => ({ path, peak: peakOf(path, "peak", "demand") })).sort((a, b) => b.peak - a.peak).slice(0, maxQueues);
  const paths = ["root", ...busiest.map((q) => q.path).sort()];
  const across = Math.max(Math.min(views.length, Math.floor(into.clientWidth / 370)), 1);
  /** @type {Frame} */
  const frame = {
    resource, width: Math.max(into.clientWidth, 320), clock: clockIn(charts.zone), changes: charts.changes ?? [],
    fromMs: Math.min(...views.map((v) => v.fromMs)), toMs: Math.max(...views.map((v) => v.fromMs + v.stepMs * Math.max(v.coveredMs.length, 1))),
  };
  const choice = /** @type {HTMLSelectElement} */ (make("html:select", { "aria-label": "Resource type" }, ...views[0].resources.map((name) => make("html:option", {}, name))));
  choice.value = resource;
  choice.addEventListener("change", () => {
    into.dataset.resource = choice.value;
    drawUsage(into, charts);
  });
  into.classList.add("usage");
  into.replaceChildren(make("html:div", { class: "legend" }, choice), heatMap(views[0], paths, frame), make("html:div", { class: "legend" }, ...legend(charts)), ...paths.map((path) => {
    // A backlog can be many times the cluster, and would flatten everything else.
    const held = Math.max(peakOf(path, "peak", "allocated"), peakOf(path, "peak", "guarantee"));
    const top = Math.max(held, Math.min(peakOf(path, "peak", "demand"), 4 * held || Infinity)) || 1;
    return make("html:div", { class: "views" }, ...views.map((view) => timeChart(view, path, top, { ...frame, width: frame.width / across })));
  }));
  if (leaves.length > maxQueues) into.append(make("html:p", {}, `These are the ${maxQueues} busiest of ${leaves.length} queues.`));
}
