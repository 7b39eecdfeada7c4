import {get, path} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {MEMORY, amount, duration, memory, sentenceCase, typeName, typesOf} from '../lib/format.js';
import {drainText} from '../lib/nodes.js';
import {lendingStates, nodeLendingText} from '../lib/lending.js';
import {badge, card, choice, heading, meter, pager, searchBox, stateBadge, table, twoLines} from '../lib/parts.js';
import {withQuery} from '../lib/router.js';

/** @param {string} type @returns {import('../lib/parts.js').Column<any>} */
const resourceColumn = type => [typeName(type), node => twoLines(meter(node.allocated[type], node.total[type], node.used[type]),
  `${amount(type, node.allocated[type])} of ${amount(type, node.total[type])}`), type === MEMORY ? 'gauge' : 'gauge wide'];

/** @param {any} node @param {number} nowMs */
function standing(node, nowMs) {
  if (node.silent) return badge('warn', `Silent for ${duration(nowMs - node.heardMs)}`);
  return node.suspended ? badge('warn', 'Suspended') : stateBadge(node.state);
}

/** @param {any} node @param {number} nowMs */
function report(node, nowMs) {
  const drain = drainText(node, nowMs);
  return (drain || node.health) && [drain, node.health && h('div.clamp', {title: node.health}, node.health)];
}

/** @type {import('../main.js').Page} */
export default {
  path: '/nodes',
  nav: {label: 'Nodes', order: 40},
  async render(_, {q, state, lending, offset}) {
    const page = await get('/nodes', {q, state, lending, offset});
    /** @type {any[]} */
    const nodes = page.nodes;
    /** @type {[string, number][]} */
    const counts = Object.entries(page.counts);
    /** @type {import('../lib/parts.js').Option[]} */
    const states = counts.map(([name, n]) => [name, sentenceCase(name), n]);
    return [
      heading('Nodes', ['Those in trouble come first. A bar is what is allocated; the line in it is what containers really use. ',
        lending && [`Lending: only “${lendingStates[lending]}”. `, h('a', {href: withQuery({lending: '', offset: ''})}, 'Show all')]]),
      h('div.toolbar', searchBox('Search by host, rack, label or health report'),
        choice('state', [['', 'All', counts.reduce((sum, [, n]) => sum + n, 0)], ...states])),
      card(null, [table([
        ['Node', node => twoLines(h('a', {href: path`#/nodes/${node.id}`}, node.id), [node.rack, node.partition].filter(Boolean).join(' · '))],
        ['State', node => standing(node, page.nowMs)],
        ...typesOf(page.nodes[0]?.total ?? {}).map(resourceColumn),
        ['Containers', node => node.containers, 'num wide'],
        nodes.some(node => node.lending?.lent) && ['Lent', node => node.lending?.lent && memory(node.lending.lent[MEMORY]), 'num wide'],
        !!lending && ['Lending', node => nodeLendingText(node.lending), 'grow wrap tuck'],
        ['Health report', node => report(node, page.nowMs), 'grow wrap tuck'],
      ], page.nodes, 'No node matches.'), pager(page)]),
    ];
  },
};
