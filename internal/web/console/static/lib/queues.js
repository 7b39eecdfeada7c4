// Queues as bars of guarantee, use, borrowing and maximum.

import {path, queryString} from './api.js';
import {h} from './dom.js';
import {MEMORY, amount, duration, memory, quantity} from './format.js';
import {badge, choice, classBadge, span, stateBadge, table} from './parts.js';

/** @typedef {any} Queue a row of /clew/v1/queues */

/** @param {Queue} queue @param {string} type @param {number} scale the amount that fills the bar */
export function queueBar(queue, type, scale) {
  const [guarantee, maximum, allocated, borrowed, pending] = ['guarantee', 'maximum', 'allocated', 'borrowed', 'pending'].map(name => queue[name][type] ?? 0);
  const title = Object.entries({allocated, borrowed, pending, guarantee, maximum}).map(([name, value]) => `${name} ${amount(type, value)}`).join(', ');
  return h('div.bar.queue', {role: 'img', title, 'aria-label': title},
    span('room', 0, maximum, scale), span('guarantee', 0, guarantee, scale), span('pending', allocated, allocated + pending, scale),
    span('used', 0, allocated - borrowed, scale), span('borrowed', allocated - borrowed, allocated, scale), span('mark', 0, guarantee, scale));
}

export const legend = () => h('div.legend', Object.entries({
  used: 'Used', borrowed: 'Borrowed', pending: 'Pending', guarantee: 'Unused guarantee', room: 'Up to maximum',
}).map(([kind, text]) => h('span', h('i', {class: kind}), text)));

/** @param {string[]} partitions */
export const partitionChoice = partitions =>
  partitions.length > 1 && choice('partition', partitions.map(name => [name, name || 'Default partition']));

/** @param {Queue} queue @param {string} type @returns {number} a scale on which this one queue is legible */
export const ownScale = (queue, type) =>
  Math.min(queue.maximum[type], 2 * Math.max(queue.guarantee[type], queue.allocated[type])) || queue.maximum[type];

/**
 * @param {any} tree a reply of /clew/v1/queues
 * @param {Queue[]} rows
 * @param {{type?: string, most?: number, own?: boolean, indent?: (queue: Queue) => import('./dom.js').Child}} options
 * Without a type, each queue shows the one that binds it. indent makes it a tree.
 */
export function queueTable(tree, rows, {type, most, own, indent}) {
  /** @param {Queue} queue @returns {string} */
  const typeOf = queue => type ?? queue.binding;
  /** @param {string} name @returns {(queue: Queue) => string | false} */
  const figure = name => queue => queue[name][typeOf(queue)] > 0 && quantity(typeOf(queue), queue[name][typeOf(queue)]);
  /** @param {Queue} queue */
  const name = queue => h('div.branch', indent?.(queue),
    h('a', {href: path`#/queues/${queue.path}` + queryString({partition: tree.partition})}, indent ? queue.path.split('.').pop() : queue.path.replace(/^root\./, '')),
    queue.state !== 'RUNNING' && stateBadge(queue.state));
  /** @param {Queue} queue */
  const waits = queue => (queue.leaf || indent) && Object.keys(queue.waiting).length > 0 && h('div.badges',
    Object.entries(queue.waiting).map(([kind, apps]) => classBadge(kind, `${apps} ${kind}`)),
    queue.starvedSinceMs && badge('bad', 'starved', `Below its guarantee for ${duration(tree.nowMs - queue.starvedSinceMs)}`));
  return table([
    ['Queue', name],
    ['Use', queue => queueBar(queue, typeOf(queue), own ? ownScale(queue, typeOf(queue)) : tree.total[typeOf(queue)]), 'grow'],
    ['Allocated', figure('allocated'), 'num'],
    rows.some(queue => queue.lent) && ['On lent memory', queue => queue.lent && memory(queue.lent[MEMORY]), 'num wide'],
    ['Guarantee', figure('guarantee'), 'num wide'],
    ['Maximum', figure('maximum'), 'num wide'],
    ['Pending', figure('pending'), 'num wide'],
    ['Apps', queue => queue.apps, 'num wide'],
    ['Waiting', waits, 'tuck'],
  ], rows, 'No queue matches.', {most});
}
