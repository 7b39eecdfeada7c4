// What the pages on the queue configuration's versions and changes show.

import {h} from './dom.js';
import {duration, memory, time} from './format.js';
import {andMore, badge, card, facts, table, twoLines} from './parts.js';

/** @typedef {{startMs: number, durationMs: number, outcome: string}} Watch */

/** @param {Watch} [watch] */
export function watchBadge(watch) {
  if (!watch) return null;
  if (!watch.outcome) return badge('warn', `watched, ${duration(watch.startMs + watch.durationMs - Date.now())} left`);
  if (watch.outcome.startsWith('rolled back')) return badge('bad', 'rolled back', watch.outcome);
  return watch.outcome === 'passed' ? badge('good', 'watch passed') : badge('plain', 'watch ended', watch.outcome);
}

/** A larger diff is for the command line. */
const maxRows = 2000;

/** @param {string} metric @param {number} limit */
const limitText = (metric, limit) => metric === 'slowdown' ? `${limit / 100}x` : metric === 'pending' ? memory(limit) : duration(limit);

/** @param {{metric: string, queue: string, limit: number, forMs?: number}} condition */
const conditionText = ({metric, queue, limit, forMs}) =>
  `${metric} in ${queue} at most ${limitText(metric, limit)}${forMs ? `, or above that for less than ${duration(forMs)}` : ''}`;

/** @param {any} watch */
export const watchCard = watch => card('Watch', facts([
  ['Period', `${duration(watch.durationMs)} from ${time(watch.startMs)}`],
  ['Conditions', [...(watch.conditions ?? []).map(conditionText), ...(watch.hasSLA ? ['the SLAs of its file'] : [])].map(text => h('div', text))],
  ['Longest wait for a guarantee', duration(watch.worst.guaranteeWaitMs)],
  ['Longest wait for an AM', duration(watch.worst.amWaitMs)],
  ['Most pending', memory(watch.worst.pendingMB)],
  ['Outcome', watch.outcome],
]), watchBadge(watch));

/** @param {any[]} changes */
export const changeTable = changes => table([
  ['Figure', change => twoLines(change.figure, change.queue || 'cluster'), 'wrap'],
  ['Before', change => change.old, 'wrap'],
  ['After', change => change.new, 'wrap'],
], changes, 'No guarantee, limit or rule differs.', {most: maxRows});

/** @param {string} patch */
export function patchText(patch) {
  const lines = patch.trimEnd().split('\n');
  /** @param {string} line */
  const kind = line => (/^(\+\+\+|---|@@)/.test(line) ? 'muted' : {'+': 'added', '-': 'removed'}[line[0]]);
  return [h('pre.patch', lines.slice(0, maxRows).map(line => h('div', {class: kind(line)}, line))), andMore(lines.length - maxRows)];
}
