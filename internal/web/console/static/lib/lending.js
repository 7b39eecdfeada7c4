// What is lent of the memory that containers hold and do not use, and what is evicted.

import {h} from './dom.js';
import {MEMORY, memory, number, plural, sentenceCase} from './format.js';
import {badge, card, facts, notice} from './parts.js';
import {memoryTime} from './use.js';

/** @typedef {{granted: number, promoted: number, evicted: number, lostMBSeconds: number}} Borrowing */

/** @type {Record<string, string>} */
export const lendingStates = {
  'lends': 'can lend',
  'backing-off': 'backing off',
  'memory-pressure': 'short of memory',
  'cpu-pressure': 'short of CPU',
  'cannot-enforce': 'cannot enforce it',
  'unsupported': 'without support',
  'not-lending': 'not lending',
};

/** @param {{extra?: boolean}} container */
export const extraBadge = container =>
  container.extra && badge('warn', 'extra', 'It runs on lent memory, and is evicted if the owner needs that');

/** @param {{lent?: Record<string, number>}} holder @returns {string} empty if it has none */
export const lentText = ({lent}) => (lent ? `${memory(lent[MEMORY])} on lent memory` : '');

/** @param {{evicted: number, lostMBSeconds: number}} sums @returns {string} */
const evictions = ({evicted, lostMBSeconds}) =>
  plural(evicted, 'container') + (evicted > 0 ? `, losing ${memoryTime(lostMBSeconds)}` : '');

/** @param {Borrowing} [sums] @returns {[string, string][]} for facts */
export const borrowingFacts = sums => (sums && sums.granted + sums.promoted + sums.evicted > 0 ? [
  ['Extra containers', `${number(sums.granted)} granted, ${number(sums.promoted)} promoted`],
  ['Evicted', evictions(sums)],
] : []);

/** @param {any} lending of /clew/v1/cluster */
export function lendingCard(lending) {
  if (!lending || lending.mode === 'off' && lending.containers === 0) return null;
  const {observed, nodes} = lending;
  const states = Object.keys(lendingStates).filter(state => nodes[state]).map((state, i) =>
    [i > 0 && ' · ', h('a', {href: `#/nodes?lending=${state}`}, `${number(nodes[state])} ${lendingStates[state]}`)]);
  const wouldHave = observed.lentMBSeconds > 0;
  return card('Idle memory', [h('p.body', lending.summary), facts([
    ['Nodes', states.length > 0 && states],
    ...borrowingFacts(lending.borrowing),
    ['Would have gained', wouldHave && `about ${memoryTime(observed.lentMBSeconds)}`],
    ['Would have evicted', wouldHave && evictions(observed)],
  ])], [h('span.muted', 'Sums since the ResourceManager became active'), h('a', {href: '#/usage'}, 'Earlier')]);
}

/** @param {any} lending of a node @returns {string} */
export const nodeLendingText = ({state, reason}) =>
  sentenceCase(lendingStates[state] ?? state) + (reason ? `: ${reason}` : '');

/** @param {{summary: string[]}} [lending] of a period */
export const lendingNotices = lending => lending?.summary.map(sentence => notice('info', sentence));
