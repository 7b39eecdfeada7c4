import {get, path} from '../lib/api.js';
import {appTable} from '../lib/apps.js';
import {h} from '../lib/dom.js';
import {amount, amounts, duration, number, plural, sentenceCase, typeName, typesOf} from '../lib/format.js';
import {lendingCard} from '../lib/lending.js';
import {andMore, badge, card, classBadge, empty, heading, meter, notice, queueLink, tile, tiles} from '../lib/parts.js';
import {legend, queueTable} from '../lib/queues.js';

const shownRows = 6;
/** @type {Record<string, string>} */
const preemptionModes = {off: 'preemption off', observe: 'preemption observed only', on: 'preemption on'};

/** @param {any} cluster */
function alarms(cluster) {
  const {RUNNING = 0, UNHEALTHY = 0, LOST = 0} = cluster.nodes;
  const trouble = [UNHEALTHY && `${plural(UNHEALTHY, 'node')} unhealthy`, LOST && `${plural(LOST, 'node')} lost`].filter(Boolean).join(', ');
  return [
    cluster.storeError && notice('bad', `The recovery store cannot be written, so new applications are refused: ${cluster.storeError}`),
    (trouble || !RUNNING) && notice(RUNNING ? 'warn' : 'bad', h('span', RUNNING ? `${trouble}.` : 'No node is running, so nothing can start.'), h('a', {href: '#/nodes'}, 'See nodes')),
  ];
}

/** @param {any} cluster @param {string} type */
function resourceTile(cluster, type) {
  const [total, allocated, pending, used] = ['total', 'allocated', 'pending', 'used'].map(name => cluster[name][type]);
  const below = [used !== undefined && `${amount(type, used)} really used`, pending > 0 && `${amount(type, pending)} pending`].filter(Boolean).join(' · ');
  return tile(typeName(type), [amount(type, allocated), h('small', ` of ${amount(type, total)}`)], [meter(allocated, total, used), below]);
}

/** @param {any} group of waiting applications */
const waitRow = group => h('div.wait', {class: group.never ? 'never' : group.class},
  h('div.line', classBadge(group.class), h('strong', queueLink(group.queue)), h('span.muted', `${plural(group.apps, 'application')}${amounts(group.pending) && ` · ${amounts(group.pending)} pending`}`),
    group.never > 0 && badge('bad', `${group.never} can never run`), h('span.when', duration(group.waitingMs))),
  group.app && h('a.quiet', {href: path`#/apps/${group.app}`}, group.sentence, h('span.more', ' What to change →')));

/** @param {any} held a running application that makes no progress */
const heldUpRow = held => h('div.wait.bad',
  h('div.line', badge('bad', held.code || 'held up'), h('strong', queueLink(held.queue)), held.app && h('span.muted', held.app)),
  held.sentence && h('a.quiet', {href: path`#/apps/${held.app}`}, held.sentence, h('span.more', ' What to do →')));

/** @type {import('../main.js').Page} */
export default {
  path: '/',
  nav: {label: 'Overview', order: 10},
  async render() {
    const [cluster, waiting, tree, apps] = await Promise.all([get('/cluster'), get('/why'), get('/queues'), get('/apps', {state: 'active', sort: 'memory', limit: shownRows})]);
    /** @param {any} queue */
    const demand = queue => (queue.allocated[queue.binding] + queue.pending[queue.binding]) / (tree.total[queue.binding] || 1);
    /** @type {any[]} */
    const queues = tree.queues;
    const leaves = queues.filter(queue => queue.leaf).sort((a, b) => demand(b) - demand(a));
    const otherNodes = Object.entries(cluster.nodes).filter(([state]) => state !== 'RUNNING').map(([state, n]) => `${number(n)} ${state.toLowerCase()}`);
    const scheduler = cluster.scheduler === 'fifo' ? 'FIFO' : sentenceCase(cluster.scheduler);
    return [
      heading('Overview', `${scheduler} scheduler · ${preemptionModes[cluster.preemption]} · active for ${duration(cluster.nowMs - cluster.startMs)} · clew ${cluster.version}`),
      h('div.stack', alarms(cluster)),
      tiles(
        typesOf(cluster.total).map(type => resourceTile(cluster, type)),
        tile('Applications', [number(cluster.apps.RUNNING), h('small', ' running')],
          `${number(cluster.apps.ACCEPTED)} accepted · ${number(apps.counts.ended)} ended, of which ${number(apps.counts.failed)} failed`, '#/apps'),
        tile('Nodes', [number(cluster.nodes.RUNNING), h('small', ' running')], [plural(cluster.containers, 'container'), ...otherNodes].join(' · '), '#/nodes')),
      waiting.heldUp.length > 0 && card('Running, but held up', [waiting.heldUp.slice(0, shownRows).map(heldUpRow), andMore(waiting.heldUp.length - shownRows)]),
      card('Waiting now', waiting.apps ? [waiting.groups.slice(0, shownRows).map(waitRow), andMore(waiting.groups.length - shownRows)] : empty('Nothing is waiting for the scheduler.'),
        waiting.apps > 0 && h('a', {href: '#/apps?state=waiting&sort=wait'}, plural(waiting.apps, 'waiting application'))),
      lendingCard(cluster.lending),
      card(leaves.length > shownRows ? 'Busiest queues' : 'Queues', queueTable(tree, leaves, {most: shownRows}), [legend(), h('a', {href: '#/queues'}, 'All queues')]),
      card('Largest applications', appTable(apps, 'No application is running.'), h('a', {href: '#/apps'}, 'All applications')),
    ];
  },
};
