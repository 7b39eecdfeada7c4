// What was asked for against what was used.

import {path} from './api.js';
import {h} from './dom.js';
import {MEMORY, memory, number, percent, work} from './format.js';
import {badge, card, meter, table, twoLines} from './parts.js';

/** @typedef {{askedMBSeconds: number, usedMBSeconds: number, estimated?: boolean}} Sum */

export const estimateLegend = '~ marks an estimate: Hadoop’s NodeManager reports one sum, which is shared out by container size.';

/** @param {{estimated?: boolean}} figures @param {string} text @returns {string} */
export const about = (figures, text) => (figures.estimated ? `~${text}` : text);

/** @param {number} mbSeconds @returns {string} */
export const memoryTime = mbSeconds => work({[MEMORY]: mbSeconds});

/** @param {Sum} sum */
export const usedPart = sum => sum.askedMBSeconds > 0
  && twoLines(about(sum, percent(sum.usedMBSeconds / sum.askedMBSeconds)), meter(sum.usedMBSeconds, sum.askedMBSeconds));

/** @param {{memoryMB: number, peakMB?: number, estimated?: boolean}} use of a live container */
export const presentUse = use => twoLines(about(use, memory(use.memoryMB)), !!use.peakMB && `peak ${memory(use.peakMB)}`);

/** @param {any[]} sizes */
const sizeTable = sizes => table([
  ['Role', size => [size.role, size.outOfMemory > 0 && badge('bad', 'out of memory')], 'grow'],
  ['Containers', size => twoLines(number(size.containers), size.unmeasured > 0 && `${number(size.unmeasured)} not measured`), 'num wide'],
  ['Asked', size => size.memoryMB > 0 && memory(size.memoryMB), 'num'],
  ['Peak', size => size.peakMB > 0 && memory(size.peakMB), 'num'],
  ['Mean', size => size.ms > 0 && about(size, memory(size.meanMB)), 'num'],
  ['Used', usedPart, 'num wide'],
  ['Vcores', size => size.ms > 0 && `${about(size, number(size.meanVCores))} of ${number(size.vcores)}`, 'num wide'],
], sizes);

/** @param {any} app a reply of /clew/v1/apps/ID that has a use */
export function useCard({use, name, user}) {
  const sentences = [
    use.now && `It uses ${about(use.now, memory(use.now.memoryMB))} now.`,
    use.askedMBSeconds > 0 && `It has used ${about(use, memoryTime(use.usedMBSeconds))} of the ${memoryTime(use.askedMBSeconds)} asked for.`,
    (use.estimated || use.now?.estimated) && estimateLegend,
  ];
  return card('Asked and used', [use.sizes.length > 0 && sizeTable(use.sizes), h('p.rest', sentences.filter(Boolean).join(' '))],
    h('a', {href: path`#/waste?name=${name}&user=${user}`}, 'Sizes for this job'));
}
