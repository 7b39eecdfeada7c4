// The table in which the What if page edits queues' figures. The edits are part of the address, so they outlive a reload.

import {h} from './dom.js';
import {notice, sourceOf, table} from './parts.js';
import {here, refresh, withQuery} from './router.js';

/** @typedef {{queue: string, partition: string, name: string, value: string}} Edit */
/** @typedef {{key: string, value: string, file?: string, line?: number}} Figure */
/** @typedef {{path: string, figures: Record<string, Figure>, windows?: Record<string, string[]>}} Row */
/** @typedef {{name: string, title: string, example: string}} Kind */

const typingPauseMs = 400;
let typingTimer = 0;
/** The keys of the figures that a button worked out, and nobody has typed over. Another button may change them again. */
const balanced = new Set();

/** @returns {Edit[]} */
export function currentEdits() {
  try {
    return JSON.parse(here().query.edits ?? '[]').map(
      (/** @type {unknown[]} */ [queue, partition, name, value]) =>
        ({queue: String(queue), partition: String(partition), name: String(name), value: String(value)}));
  } catch {
    return []; // an address that was cut short
  }
}

/** @param {Edit[]} edits @returns {string} as the address has them, and the same for the same edits */
export function spellEdits(edits) {
  const rows = edits.map(edit => [edit.queue, edit.partition, edit.name, edit.value]).sort();
  return rows.length > 0 ? JSON.stringify(rows) : '';
}

/** @param {Row} row @param {string} name @returns {(edit: Edit) => boolean} */
function isFor(row, name) {
  const partition = here().query.partition ?? '';
  return edit => edit.queue === row.path && edit.partition === partition && edit.name === name;
}

/** @param {Row} row @param {string} name @returns {string} empty for a default */
const written = (row, name) => (row.figures[name].file ? row.figures[name].value : '');

/** @param {Row} row @param {string} name @returns {string} */
const edited = (row, name) => currentEdits().find(isFor(row, name))?.value ?? written(row, name);

/** @param {Row} row @param {string} name @param {string} value */
function store(row, name, value) {
  const replaced = isFor(row, name);
  const edits = currentEdits().filter(edit => !replaced(edit));
  if (value.trim() !== written(row, name)) {
    edits.push({queue: row.path, partition: here().query.partition ?? '', name, value: value.trim()});
  }
  history.replaceState(null, '', withQuery({edits: spellEdits(edits)}));
}

/** @param {Row} row @param {Kind} kind @param {Edit[]} edits */
function field(row, kind, edits) {
  const figure = row.figures[kind.name];
  if (!figure) return null;
  const edit = edits.find(isFor(row, kind.name));
  /** @param {{target: HTMLInputElement}} event */
  const oninput = event => {
    store(row, kind.name, event.target.value);
    balanced.delete(figure.key);
    clearTimeout(typingTimer);
    typingTimer = setTimeout(refresh, typingPauseMs);
  };
  const value = edit?.value ?? written(row, kind.name);
  const windows = row.windows?.[kind.name];
  return [
    h('input.figure', {
      value, oninput, class: edit && 'edited', placeholder: figure.file ? 'default' : figure.value,
      size: Math.min(Math.max(value.length, 9), 30), spellcheck: 'false', autocomplete: 'off',
      title: `${figure.key}, such as ${kind.example}`, 'aria-label': `${kind.name} of ${row.path}`,
    }),
    h('div.sub', edit ? `was ${figure.value}` : sourceOf(figure).replace(/.*-scheduler\.xml:/, 'line ')),
    windows && h('div.sub', `not used during ${windows.join(', ')}`),
  ];
}

/** @param {{kinds: Kind[], queues: Row[], parents: string[]}} sheet */
export function figureTable({kinds, queues, parents}) {
  const edits = currentEdits();
  /** @param {Row} row */
  const name = row => h('div.branch', row.path.split('.').pop(),
    parents.includes(row.path) && h('a.sub', {href: withQuery({queue: row.path})}, 'children →'));
  /** @param {Kind} kind @returns {import('./parts.js').Column<Row>} */
  const column = kind => [[h('div', kind.title), h('code.key', kind.name)], row => field(row, kind, edits)];
  const used = kinds.filter(kind => queues.some(row => row.figures[kind.name]));
  const partition = here().query.partition ?? '';
  return table([['Queue', name], ...used.map(column)], queues, 'No queue is configured.', {key: row => row.path + partition});
}

/**
 * Scales amounts so that they add up to a total. The largest takes what rounding leaves over.
 * @param {number[]} amounts @param {number} total whole numbers, as is the result
 */
function scaleTo(amounts, total) {
  const sum = amounts.reduce((a, b) => a + b, 0);
  const scaled = amounts.map(amount => Math.floor(sum > 0 ? total * amount / sum : total / amounts.length));
  scaled[scaled.indexOf(Math.max(...scaled))] += total - scaled.reduce((a, b) => a + b, 0);
  return scaled;
}

/** Percentages are worked out in thousandths, so that their sums are exact. */
const perPercent = 1000;
const mostOffers = 6;

/**
 * Offers ways to bring siblings' percentages back to 100. Weights and absolute amounts need none.
 * @param {Row[]} rows
 */
export function balanceNotice(rows) {
  const name = 'capacity';
  const isEdited = (/** @type {Row} */ row) => currentEdits().some(isFor(row, name));
  if (!rows.every(row => row.figures[name]) || !rows.some(isEdited)) return null;
  const shares = new Map(rows.map(row => [row, Math.round(perPercent * Number(edited(row, name)))]));
  const shareOf = (/** @type {Row} */ row) => shares.get(row) ?? 0;
  const excess = [...shares.values()].reduce((a, b) => a + b, 0) - 100 * perPercent;
  if (!excess) return null; // which is also so if one of them is no plain number
  /** @param {Row[]} takers @param {string} text */
  const offer = (takers, text) => {
    const total = takers.map(shareOf).reduce((a, b) => a + b, 0) - excess;
    const onclick = () => {
      scaleTo(takers.map(shareOf), total).forEach((share, i) => store(takers[i], name, String(share / perPercent)));
      takers.forEach(row => balanced.add(row.figures[name].key));
      refresh();
    };
    return total >= 0 && h('button.button', {onclick}, text);
  };
  const others = rows.filter(row => !isEdited(row) || balanced.has(row.figures[name].key));
  const verb = excess > 0 ? 'Take from' : 'Give to';
  const largest = others.toSorted((a, b) => shareOf(b) - shareOf(a)).slice(0, mostOffers);
  return notice('warn',
    h('span', `These guarantees add up to ${(100 * perPercent + excess) / perPercent}%, and must add up to 100%.`),
    h('div.actions',
      others.length > 1 && offer(others, `${verb} the others in proportion`),
      largest.map(row => offer([row], `${verb} ${row.path.split('.').pop()}`)),
      offer(rows, 'Scale all to 100%')));
}
