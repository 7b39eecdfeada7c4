import {get} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {amounts, duration, number, plural, time, work} from '../lib/format.js';
import {andMore, appLink, badge, card, choice, heading, nodeLink, notice, queueLink, table, tile, tiles, twoLines} from '../lib/parts.js';
import {withQuery} from '../lib/router.js';

const hourMs = 3600000;
/** @type {Record<string, string>} */
const modes = {
  off: 'Preemption is off, so a queue gets its guarantee back only as other containers finish. Time to guarantee shows how long that takes.',
  observe: 'Preemption is only observed: the ledger names whom it would kill, and nothing is killed.',
};

/** @param {any[]} queues */
function queueTable(queues) {
  /** @param {string} name @returns {(queue: any) => string | false} */
  const percentile = name => queue => queue.timeToGuaranteeMs.count > 0 && duration(queue.timeToGuaranteeMs[name]);
  return table([
    ['Queue', queue => [queueLink(queue.queue), queue.openEpisodes > 0 && badge('bad', 'starved now')], 'grow'],
    ['Episodes', queue => queue.timeToGuaranteeMs.count, 'num wide'],
    ['Median', percentile('p50'), 'num wide'],
    ['P95', percentile('p95'), 'num'],
    ['Longest', percentile('max'), 'num'],
    ['Gained', queue => queue.gained, 'num wide'],
    ['Killed', queue => queue.killed.containers, 'num wide'],
    ['Would be killed', queue => queue.observed.containers, 'num wide'],
    ['Work lost', queue => queue.killed.containers > 0 && work(queue.killed.workSeconds), 'num wide'],
    queues.some(queue => queue.evicted.containers > 0) && ['Evicted', queue => queue.evicted.containers, 'num wide'],
  ], queues, 'No queue has had to wait for its guarantee in this period.');
}

/** @param {{app: string, user: string}} party @param {Record<string, string>} names */
const partyLink = (party, names) => [appLink(party.app, names[party.app]), party.user && ` (${party.user})`];

/** @param {{cost: {containers: number}, victims: any[]}} entry @param {Record<string, string>} names */
const victims = (entry, names) => h('details',
  h('summary', `${plural(entry.cost.containers, 'container')} of ${[...new Set(entry.victims.map(victim => victim.queue))].join(', ')}`),
  h('ul', entry.victims.map(victim => h('li', partyLink(victim, names), victim.master && badge('plain', 'AM'),
    h('div.sub.id', victim.container), h('div.sub', `${amounts(victim.size)} on ${victim.node}, after ${duration(victim.ranMs)}`)))),
  andMore(entry.cost.containers - entry.victims.length));

/** @param {any} entry */
const entryKey = entry => [entry.atMs, entry.beneficiary.queue, entry.beneficiary.app, entry.partition].join(' ');

/** @param {{entries: any[], names: Record<string, string>}} report */
const ledgerTable = ({entries, names}) => table([
  ['When', entry => twoLines(time(entry.atMs), entry.observed ? badge('warn', entry.open ? 'would kill now' : 'would have killed') : badge('bad', 'killed'))],
  ['For', entry => twoLines(partyLink(entry.beneficiary, names), [queueLink(entry.beneficiary.queue), ` · ${entry.reason}`]), 'tuck'],
  ['Gains', entry => twoLines(amounts(entry.gained), `after waiting ${duration(entry.waitedMs)}`), 'tuck'],
  ['Victims', entry => victims(entry, names), 'grow wrap'],
  ['Work lost', entry => work(entry.cost.workSeconds), 'num wide'],
], entries, 'Nothing was preempted in this period.', {key: entryKey});

/** @param {{evictions: any[], evicted: {containers: number}, names: Record<string, string>}} report */
const evictionCard = ({evictions, evicted, names}) => card('Evictions', [table([
  ['When', entry => time(entry.atMs)],
  ['Application', ({victims: [victim]}) => twoLines(partyLink(victim, names), queueLink(victim.queue)), 'grow'],
  ['Container', ({victims: [victim]}) => twoLines(h('span.id', victim.container), nodeLink(victim.node)), 'wide'],
  ['Size', ({victims: [victim]}) => twoLines(amounts(victim.size), `after ${duration(victim.ranMs)}`), 'num wide'],
  ['Work lost', entry => work(entry.cost.workSeconds), 'num'],
], evictions), andMore(evicted.containers - evictions.length)],
h('span.muted', 'Extra containers that gave lent memory back. No guarantee is involved.'));

/** @type {import('../main.js').Page} */
export default {
  path: '/preemptions',
  needsClew: true,
  nav: {label: 'Preemptions', order: 50},
  refreshMs: 5000,
  async render(_, {hours = '24', queue}) {
    const report = await get('/preemptions', {last: Number(hours) * hourMs, queue});
    /** @param {string} label @param {any} sum */
    const cost = (label, sum) => tile(label, [number(sum.containers), h('small', sum.containers === 1 ? ' container' : ' containers')], sum.containers > 0 && `${amounts(sum.size)} · ${work(sum.workSeconds)} of work`);
    /** @type {any[]} */
    const queues = report.queues;
    const longest = queues.toSorted((a, b) => b.timeToGuaranteeMs.max - a.timeToGuaranteeMs.max)[0];
    return [
      heading('Preemptions', [`Since ${time(Math.max(report.sinceMs, report.knownSinceMs))}`, queue && [`, in ${queue}. `, h('a', {href: withQuery({queue: ''})}, 'Show all queues')]],
        choice('hours', [['24', '24 hours'], ['1', '1 hour'], ['168', '7 days']])),
      h('div.stack', modes[report.mode] && notice('info', modes[report.mode])),
      tiles(cost('Killed', report.killed), cost('Would have been killed', report.observed),
        report.evicted.containers > 0 && cost('Evicted from lent memory', report.evicted),
        tile('Longest time to guarantee', duration(longest?.timeToGuaranteeMs.max ?? 0), longest?.queue)),
      card('Time to guarantee', queueTable(queues), h('span.muted', 'From having demand under the guarantee until holding the lesser of the two')),
      card('Ledger', ledgerTable(report), report.omittedEntries > 0 && h('span.muted', `${number(report.omittedEntries)} earlier entries are summed above`)),
      report.evictions && evictionCard(report),
    ];
  },
};
